//! Errors show no values to a role that may not read them.

use crate::support::Fixture;

#[test]
fn a_violation_quotes_its_row_only_to_a_reader() {
    let fixture = Fixture::new(
        "CREATE TABLE people (id int, code text UNIQUE, n int NOT NULL CHECK (n >= 0), UNIQUE (code, n));
         CREATE TABLE pets (owner text, n int, FOREIGN KEY (owner, n) REFERENCES people (code, n));
         CREATE TABLE pairs (code text, n int, UNIQUE (code, n));
         INSERT INTO people VALUES (1, 'PRIVATE', 1); INSERT INTO pets VALUES ('PRIVATE', 1);
         INSERT INTO pairs VALUES ('PRIVATE', 1), ('PRIVATE', 2);
         CREATE ROLE clerk; GRANT UPDATE, DELETE ON people, pets, pairs TO clerk;
         CREATE ROLE reader IN ROLE clerk; GRANT SELECT ON people, pets, pairs TO reader",
    );
    let writes = [
        ("UPDATE people SET n = NULL", "23502"),
        ("UPDATE people SET n = -1", "23514"),
        ("UPDATE pairs SET n = 3", "23505"),
        ("DELETE FROM people", "23503"),
        ("UPDATE pets SET n = 2", "23503"),
    ];
    let mut client = fixture.client();
    for (role, is_shown) in [("clerk", false), ("reader", true)] {
        client.run(&format!("SET ROLE {role}"));
        for (write, code) in writes {
            let error = format!("{:?}", client.fails(write, code));
            assert_eq!(error.contains("PRIVATE"), is_shown, "{role}: {error}");
        }
    }
}

#[test]
fn a_views_error_is_shown_only_to_a_reader_of_its_inputs() {
    let fixture = Fixture::new(
        "CREATE TABLE raw (code text);
         CREATE MATERIALIZED VIEW parsed WITH (retain_history = '1 day') AS SELECT code::int AS n FROM raw;
         CREATE MATERIALIZED VIEW summed AS SELECT sum(n) FROM parsed;
         CREATE VIEW plain AS TABLE summed;
         CREATE ROLE guest; GRANT SELECT ON parsed, summed, plain TO guest;
         GRANT CREATE ON SCHEMA public TO guest;
         CREATE ROLE reader IN ROLE guest; GRANT SELECT ON raw TO reader",
    );
    let (mut client, mut subscriber) = (fixture.client(), fixture.client());
    subscriber.run("SET ROLE guest; BEGIN; DECLARE changes CURSOR FOR SUBSCRIBE summed");
    subscriber.run("FETCH 1 FROM changes");
    client.run("INSERT INTO raw VALUES ('PRIVATE')");
    let error = format!("{:?}", subscriber.fails("FETCH 1 FROM changes", "22P02"));
    assert!(!error.contains("PRIVATE"), "{error}");

    let reads = [
        "TABLE parsed",
        "TABLE summed",
        "TABLE plain",
        "SUBSCRIBE parsed",
        "SELECT * FROM parsed FOR SYSTEM_TIME AS OF now()",
        "CREATE MATERIALIZED VIEW own AS TABLE parsed",
    ];
    for (role, is_shown) in [("guest", false), ("reader", true)] {
        client.run(&format!("SET ROLE {role}"));
        for read in reads {
            let error = format!("{:?}", client.fails(read, "22P02"));
            assert_eq!(error.contains("PRIVATE"), is_shown, "{role}: {read}: {error}");
        }
        let errors = client.run("SELECT last_error FROM freshet.views");
        assert_eq!(errors.contains("PRIVATE"), is_shown, "{role}: {errors}");
    }
}
