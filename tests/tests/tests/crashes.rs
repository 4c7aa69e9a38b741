use std::sync::mpsc;

use crate::support::{Freshet, Sql};

const WRITERS: i32 = 3;

#[test]
fn no_acknowledged_commit_is_lost_and_none_is_half_applied() {
    let (mut freshet, _) = Freshet::start(
        "CREATE TABLE entries (writer int, number int, amount int);
         CREATE TABLE progress (writer int PRIMARY KEY, number int);
         INSERT INTO progress SELECT generate_series(0, 2), 0;
         CREATE MATERIALIZED VIEW books AS
         SELECT writer, p.number, count(e.number) AS entries, coalesce(sum(amount), 0) AS balance
         FROM progress p LEFT JOIN entries e USING (writer) GROUP BY 1, 2",
    );
    for round in 1..=4 {
        let (sender, acknowledgements) = mpsc::channel();
        let writers = (0..WRITERS).map(|writer| {
            let (mut client, sender) = (freshet.process.connect(), sender.clone());
            std::thread::spawn(move || {
                let done = client.run(&format!("SELECT number FROM progress WHERE writer = {writer}"));
                let mut done: i64 = done.parse().unwrap();
                let entry = |number| {
                    format!(
                        "INSERT INTO entries VALUES ({writer}, {number}, 7), ({writer}, {number}, -7);
                         UPDATE progress SET number = {number} WHERE writer = {writer}"
                    )
                };
                while client.batch_execute(&entry(done + 1)).is_ok() {
                    done += 1;
                    let _ = sender.send(());
                }
                done
            })
        });
        let writers: Vec<_> = writers.collect();
        drop(sender);
        assert_eq!(acknowledgements.iter().take(25 * round).count(), 25 * round);

        let mut client = freshet.crash(round);
        for (writer, thread) in writers.into_iter().enumerate() {
            let done = thread.join().unwrap();
            let found = client.run(&format!(
                "SELECT number, entries, balance FROM books WHERE writer = {writer}"
            ));
            let allowed = [done, done + 1].map(|number| format!("{number} {} 0", 2 * number));
            assert!(allowed.contains(&found), "{found} after {done}");
        }
        assert_eq!(client.run("VERIFY MATERIALIZED VIEW books"), "");
    }
}
