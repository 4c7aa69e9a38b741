//! Which statements run on encoded rows. The suites check what they give.

use std::sync::atomic::Ordering::Relaxed;

use freshet_expr::program::Evaluator;

use crate::support::Fixture;

#[test]
fn statements_by_key_need_no_batch() {
    let fixture = Fixture::new(
        "CREATE TABLE t (a int, b text, v numeric CHECK (v > 0), e text UNIQUE, PRIMARY KEY (a, b));
         CREATE TABLE later (id bigint, at timestamp DEFAULT now());
         ALTER TABLE later ADD PRIMARY KEY (id);
         CREATE TABLE child (id serial, parent bigint REFERENCES later);
         CREATE MATERIALIZED VIEW sums AS SELECT a, sum(v) FROM t GROUP BY a",
    );
    let mut session = fixture.database.session("freshet");
    let has_rows = Evaluator::from_environment().takes_rows(1);
    for (statement, is_by_key) in [
        ("INSERT INTO t VALUES (1, 'x', 1.5, 'e')", true),
        ("INSERT INTO later (id) VALUES (1) RETURNING at", true),
        ("INSERT INTO child (parent) VALUES (1)", true),
        ("SELECT * FROM t WHERE b = 'x' AND a = 1", true),
        ("SELECT v + 1 FROM t WHERE a = 1 AND v > 0 ORDER BY b LIMIT 1", true),
        ("SELECT * FROM later WHERE id = 1 LIMIT 21 FOR UPDATE", true),
        ("SELECT sum FROM sums WHERE a = 1", true),
        ("UPDATE t SET v = v * 2, e = upper(e) WHERE e = 'e' RETURNING v", true),
        ("DELETE FROM t WHERE a = 1 AND b = 'x'", true),
        ("SELECT * FROM t WHERE b = 'x'", false),
        ("UPDATE later SET id = id WHERE id = 1", false),
    ] {
        let before = session.peers().statements.by_key.load(Relaxed);
        session.query(statement).unwrap();
        let counted = session.peers().statements.by_key.load(Relaxed) - before;
        assert_eq!(counted, u64::from(is_by_key && has_rows), "{statement}");
    }
}
