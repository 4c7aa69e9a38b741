//! Writing through a view takes the role's privilege on the view, and its owner's on the table.

use crate::support::{Freshet, Sql};

#[test]
fn a_write_through_a_view_needs_the_privileges_of_the_role_and_of_the_owner() {
    let (_server, mut client) = Freshet::start(
        "CREATE ROLE keeper; CREATE ROLE clerk; GRANT CREATE ON SCHEMA public TO keeper;
        CREATE TABLE t (a int, secret text DEFAULT 'classified' CHECK (a > 0)); CREATE TABLE allowed (a int);
        INSERT INTO allowed VALUES (1), (2); GRANT SELECT ON t, allowed TO keeper;
        SET ROLE keeper; CREATE VIEW v AS SELECT a FROM t WHERE a IN (TABLE allowed)",
    );
    let mut as_clerk = |grant: &str, sql: &str, is_allowed: bool| {
        client.run(&format!("RESET ROLE; {grant}; SET ROLE clerk"));
        match is_allowed {
            true => _ = client.run(sql),
            false => _ = client.fails(sql, "42501"),
        }
    };
    let insert = "INSERT INTO v VALUES (1)";
    as_clerk("GRANT INSERT, UPDATE, DELETE ON v TO clerk", insert, false);
    as_clerk("GRANT INSERT, UPDATE ON t TO keeper", insert, true);
    as_clerk("", "INSERT INTO t VALUES (1)", false);
    as_clerk("", "DELETE FROM v", false);
    as_clerk("", "UPDATE v SET a = 2", true);
    as_clerk("", "UPDATE v SET a = a", false);
    as_clerk("", "INSERT INTO v VALUES (1) RETURNING a", false);
    as_clerk("GRANT SELECT ON v TO clerk", "UPDATE v SET a = a", true);
    as_clerk("REVOKE SELECT ON allowed FROM keeper", "UPDATE v SET a = 1", false);
    as_clerk("REVOKE INSERT ON v FROM clerk", insert, false);

    client.run("RESET ROLE; GRANT INSERT ON v TO clerk; SET ROLE clerk");
    let error = client.fails("INSERT INTO v VALUES (0)", "23514");
    assert!(!format!("{error:?}").contains("classified"));
    assert_eq!(client.run("RESET ROLE; SELECT a FROM t"), "2");
}
