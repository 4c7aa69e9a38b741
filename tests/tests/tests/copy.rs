use std::io::{Read, Write};

use postgres::Client;
use postgres::error::DbError;

use crate::bad_input::{SHOP, assert_untouched};
use crate::support::{Freshet, Sql};

fn load(client: &mut Client, options: &str, data: &[u8]) -> Result<u64, Box<DbError>> {
    let mut writer = client.copy_in(&format!("COPY t FROM STDIN {options}")).unwrap();
    // Small messages, so that lines and characters are cut between them.
    for chunk in data.chunks(if data.len() < 1000 { 3 } else { 4093 }) {
        writer.write_all(chunk).and_then(|()| writer.flush()).unwrap();
    }
    writer.finish().map_err(|error| error.as_db_error().unwrap().clone().into())
}

#[test]
fn what_is_copied_out_copies_back_in() {
    let (_freshet, mut client) = Freshet::start(SHOP);
    client.run(
        r#"INSERT INTO t VALUES (3, E'é,"\n\t\\', NULL), (4, '', 1), (5, '\.', 2), (6, '\N', 3)"#,
    );
    let before = client.run("TABLE t; TABLE v");
    for options in ["", "CSV HEADER", "(FORMAT csv, DELIMITER ';', NULL '-')", "(FORMAT binary)"] {
        let mut data = Vec::new();
        client
            .copy_out(&format!("COPY t TO STDOUT {options}"))
            .unwrap()
            .read_to_end(&mut data)
            .unwrap();
        client.run("TRUNCATE t");
        assert_eq!(load(&mut client, options, &data), Ok(6), "{options}");
        assert_eq!(client.run("TABLE t; TABLE v"), before, "{options}");
    }
}

#[test]
fn a_bad_line_is_named_and_loads_nothing() {
    let (_freshet, mut client) = Freshet::start(SHOP);
    let good: String = (10..30_010).map(|id| format!("{id},n{id},1\n")).collect();
    let cases: [(&[u8], _, _); 5] = [
        (b"3,c,x\n", "22P02", "line 30001, column amount"),
        (b"3,c\n", "22P04", "line 30001"),
        (b"3,\xff,1\n", "22021", "line 30001"),
        (b"3,,1\n", "23502", "line 30001"),
        (b"1,c,1\n", "23505", "line 30001"),
    ];
    for (line, code, place) in cases {
        let error = load(&mut client, "CSV", &[good.as_bytes(), line].concat()).unwrap_err();
        assert_eq!(error.code().code(), code, "{error}");
        assert!(error.where_().unwrap().contains(place), "{error:?}");
        assert_untouched(&mut client);
    }
}

#[test]
fn files_are_read_as_people_save_them() {
    let (_freshet, mut client) = Freshet::start(SHOP);
    let files = [
        "\u{feff}id,name,amount\r\n3,c,1\r\n4,d,2",
        "Orders of May\n\nID,Name,Amount\n3,c,1\n\n4,\"d\",2\n\n",
    ];
    for file in files {
        assert_eq!(load(&mut client, "CSV HEADER", file.as_bytes()), Ok(2), "{file}");
        assert_eq!(
            client.run("SELECT * FROM t WHERE id > 2; DELETE FROM t WHERE id > 2"),
            "3 c 1; 4 d 2"
        );
    }
    let other_separator = load(&mut client, "CSV HEADER", b"id;name;amount\n3;c;1\n").unwrap_err();
    assert!(other_separator.hint().unwrap().contains("DELIMITER"), "{other_separator:?}");
    let reordered = load(&mut client, "CSV HEADER", b"amount,name,id\n3,c,7\n").unwrap_err();
    assert_eq!(reordered.code().code(), "22P04", "{reordered:?}");
    assert_untouched(&mut client);
}

#[test]
fn the_marker_of_null_need_not_spell_text() {
    let (_freshet, mut client) = Freshet::start("CREATE TABLE t (a int, b text)");
    assert_eq!(load(&mut client, r"(NULL '\0')", b"1\t\\0\n"), Ok(1));
    assert_eq!(load(&mut client, r"(NULL '\377')", b"\\377\t\\101\n"), Ok(1));
    assert_eq!(client.run("SELECT * FROM t ORDER BY a"), "1 NULL; NULL A");
}

#[test]
fn copy_and_subscribe_follow_the_styles_of_the_session() {
    let (_freshet, mut client) = Freshet::start("CREATE TABLE t (d date, i interval, b bytea)");
    client.run("SET DateStyle = 'SQL, DMY'; SET IntervalStyle = sql_standard");
    client.run("SET bytea_output = escape");
    let line = "01/02/2024\t-1 2:00:00\tab\n";
    assert_eq!(load(&mut client, "", line.as_bytes()), Ok(1));
    let mut copied = String::new();
    client.copy_out("COPY t TO STDOUT").unwrap().read_to_string(&mut copied).unwrap();
    assert_eq!(copied, line);
    let followed = client.run("BEGIN; DECLARE c CURSOR FOR SUBSCRIBE t; FETCH 1 c; COMMIT");
    assert!(followed.ends_with("01/02/2024 -1 2:00:00 ab"), "{followed}");
    assert_eq!(client.run("RESET ALL; TABLE t"), r"2024-02-01 -1 days -02:00:00 \x6162");
}

#[test]
fn a_mark_or_the_option_gives_the_encoding() {
    let (_freshet, mut client) = Freshet::start("CREATE TABLE t (a text)");
    let wide: Vec<u8> = "\u{feff}東\n".encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert_eq!(load(&mut client, "", &wide), Ok(1));
    assert_eq!(load(&mut client, "(ENCODING 'WIN1250')", b"\xa3\xf3d\x9f\n"), Ok(1));
    assert_eq!(load(&mut client, "(ENCODING 'LATIN1')", b"\xe9\x80"), Ok(1));
    assert_eq!(client.run("SELECT a FROM t ORDER BY ascii(a)"), "é\u{80}; Łódź; 東");
    let unnamed = load(&mut client, "", b"\xa3\xf3d\x9f\n").unwrap_err();
    assert!(unnamed.hint().unwrap().contains("ENCODING"), "{unnamed:?}");
    let lacking = load(&mut client, "(ENCODING 'WIN1252')", b"\x81\n").unwrap_err();
    assert_eq!(lacking.code().code(), "22P05");
}

#[test]
fn a_blank_line_is_a_row_of_one_column_and_otherwise_skipped_with_a_warning() {
    let (freshet, mut client) = Freshet::start("CREATE TABLE t (a text)");
    assert_eq!(load(&mut client, "", b"a\n\n \n"), Ok(3));
    client.run("DROP TABLE t; CREATE TABLE t (a text, b text)");
    let (sender, warnings) = std::sync::mpsc::channel();
    let mut config: postgres::Config = freshet.process.url.parse().unwrap();
    config.notice_callback(move |notice| sender.send(notice.detail().map(str::to_owned)).unwrap());
    let mut client = config.connect(postgres::NoTls).unwrap();
    assert_eq!(load(&mut client, "", b"x\ty\n\n\t\n\n"), Ok(2));
    client.run("SELECT");
    let details: Vec<_> = warnings.try_iter().flatten().collect();
    assert_eq!(details, ["The first such line is line 2."]);
}
