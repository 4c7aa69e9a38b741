//! Files as people save them read like clean ones, or are refused with the option that settles it.

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use crate::support::{Files, Freshet, Sql};

const COLUMNS: &str = "(order_id int, city text, amount numeric(8, 2), day date)";
const CLEAN: &str =
    "order_id,city,amount,day\n1,Zürich,1234.50,2024-03-25\n2,Köln,0.25,2024-01-02\n";
const ROWS: &str = "1 Zürich 1234.50 2024-03-25; 2 Köln 0.25 2024-01-02";

/// For each file, with its options: the rows, and the errors.
fn read(columns: &str, cases: &[(Vec<u8>, &str)]) -> Vec<(String, String)> {
    let (_freshet, mut client) = Freshet::start("");
    let read = |(contents, options): &(Vec<u8>, &str)| {
        let files = Files::new();
        files.save("a", contents);
        client.run(&format!("CREATE SOURCE t {columns} {}", files.options(options)));
        client.reaches("SELECT state FROM freshet.sources", "running");
        let rows = "SELECT order_id, city, amount::numeric(8, 2), day FROM t ORDER BY 1";
        let found = (client.run(rows), client.run("SELECT cause, hint FROM freshet.source_errors"));
        client.run("DROP SOURCE t");
        found
    };
    cases.iter().map(read).collect()
}

fn encodings(text: &str) -> [Vec<u8>; 4] {
    let marked = format!("\u{feff}{text}");
    [
        text.replace('\n', "\r\n").into(),
        marked.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        marked.encode_utf16().flat_map(u16::to_be_bytes).collect(),
        marked.into(),
    ]
}

#[test]
fn variants_read_like_the_clean_file() {
    let csv = [
        CLEAN.to_owned(),
        CLEAN.replace(',', "\t"),
        CLEAN.replace(',', ", "),
        CLEAN.replace('\n', "\n\n,,,\n"),
        format!("Orders, first quarter\nExported 2024-04-01\n\n{CLEAN}"),
        format!("Orders,,,\n{CLEAN}"),
        format!("Details,,Values,\n{CLEAN}"),
        "Order ID;CITY;Amount;Day\n1;Zürich;1.234,50;25.03.2024\n2;Köln;0,25;02.01.2024".into(),
        "order_id,city,amount,day\n1,Zürich,\"1,234.50\",3/25/2024\n2,Köln,.25,1/2/2024\n".into(),
        "order_id,city,amount,day\n1,Zürich,1234.5,25 Mar 2024\n2,Köln,0.25,\"Jan 2, 2024\"\n"
            .into(),
    ];
    let lines = r#"{"Order ID": 1, "city": "Zürich", "amount": 1234.50, "day": "25/03/2024"}

{"day": "02/01/2024", "order_id": 2, "City": "Köln", "amount": 0.25}
"#;
    let csv = csv.map(String::into_bytes).into_iter().chain(encodings(CLEAN));
    let array = format!("[\n{}]", lines.replacen('}', "},", 1)).into_bytes();
    let json = encodings(lines).into_iter().chain([array]).map(|it| (it, "format = 'jsonl'"));
    let cases: Vec<_> = csv.map(|it| (it, "format = 'csv'")).chain(json).collect();
    for columns in [COLUMNS, ""] {
        for (found, (contents, _)) in read(columns, &cases).into_iter().zip(&cases) {
            assert_eq!(
                found,
                (ROWS.into(), String::new()),
                "{}",
                String::from_utf8_lossy(contents)
            );
        }
    }
}

#[test]
fn what_is_ambiguous_names_the_option_that_settles_it() {
    let header = b"order_id;city;amount;day\n";
    let cases: [(&[u8], _, _); 8] = [
        (b"1;\xa3\xf3d\x9f;1;\n", "encoding = 'windows-1250'", "1 Łódź 1.00 NULL"),
        (b"1,0;x;1.234;\n", "decimal_separator = ','", "1 x 1234.00 NULL"),
        (b"1.000;x;1;\n", "decimal_separator = ','", "1000 x 1.00 NULL"),
        (b"1;\"x\"y;1;\n", "quotes = false", "1 \"x\"y 1.00 NULL"),
        (b"1;x;1;01/02/2024\n", "date_order = 'dmy'", "1 x 1.00 2024-02-01"),
        (b"1;x;1.234;\n", "decimal_separator = ','", "1 x 1234.00 NULL"),
        (b"1;\xca\xe8\xe5\xe2;1;\n", "encoding = 'windows-1251'", "1 Киев 1.00 NULL"),
        (b"1;x;N/A;\n", "null = 'N/A'", "1 x NULL NULL"),
    ];
    let (_freshet, mut client) = Freshet::start("");
    for (row, option, settled) in cases {
        let files = Files::new();
        client.run(&format!("CREATE SOURCE t {COLUMNS} {}", files.options("format = 'csv'")));
        files.save("a.csv", [header, row].concat());
        let name = option.split(' ').next().unwrap();
        client.reaches(
            &format!("SELECT hint LIKE '%option {name}%' FROM freshet.source_errors"),
            "t",
        );
        assert!(client.simple_query("TABLE t").is_err());
        client.run(&format!("ALTER SOURCE t SET ({option})"));
        client.reaches("TABLE t", settled);
        assert_eq!(client.run("TABLE freshet.source_errors; DROP SOURCE t"), "");
    }
}

/// The names of the inferred columns, the rows, and the causes of errors; or why it was refused.
fn inferred(client: &mut postgres::Client, contents: &str, more: &str) -> String {
    let files = Files::new();
    files.save("a.csv", contents);
    let options = files.options(&format!("format = 'csv', on_error = 'skip'{more}"));
    if let Err(error) = client.batch_execute(&format!("CREATE SOURCE t {options}")) {
        return error.as_db_error().unwrap().message().to_owned();
    }
    client.reaches("SELECT state FROM freshet.sources", "running");
    let rows = client.run("SELECT row_to_json(t)::text FROM t ORDER BY 1");
    let errors = client.run("SELECT cause FROM freshet.source_errors; DROP SOURCE t");
    format!("{} {errors}", rows.replace('"', "")).trim().to_owned()
}

#[test]
fn no_row_is_lost_for_its_looks() {
    let (_freshet, mut client) = Freshet::start("");
    let cases = [
        ("name,city\nann,rome,\nbob,oslo,\n", "{name:ann,city:rome}; {name:bob,city:oslo}"),
        (",city\nAnn,Oslo\n", "{column1:Ann,city:Oslo}"),
        (",price\n0,1.5\n", "{column1:0,price:1.5}"),
        ("a,,c\nx,y,z\n", "{a:x,column2:y,c:z}"),
        ("a,b,\nx,y,z\nu,v,\n", "{a:u,b:v,column3:null}; {a:x,b:y,column3:z}"),
        ("a,b\na,b\n", "{a:a,b:b}"),
        ("firm,n\nA,1\nB,2\nTotal,\n", "{firm:A,n:1}; {firm:B,n:2}; {firm:Total,n:null}"),
        ("firm,n\nA,1\nB,2\nTotal,4\n", "{firm:A,n:1}; {firm:B,n:2}; {firm:Total,n:4}"),
        ("firm,n\nA,1\nB,2\nTotal,3\n", "{firm:A,n:1}; {firm:B,n:2} the last row is the total"),
        ("note\nred, round\nblue, flat\n", "the first row has one value and the others have more"),
        ("Change %,Change\n3,12\n", "{Change %:3,change:12}"),
        ("a b,ab\n1,2\n", "{a_b:1,ab:2}"),
        ("ip,phone\n192.168.100.101,612 345 678\n", "{ip:192.168.100.101,phone:612 345 678}"),
        ("n,x\n1,a\nn/a,b\n", "{n:1,x:a} column \"n\": invalid input"),
        ("a,b\n25.12.2024,01/02/2024\n", "column \"b\": in \"01/02/2024\", the order"),
        ("a,b\n2.5,\"1,234\"\n", "column \"b\": in \"1,234\", ',' could mark"),
        ("a\tb\n1\t\"x\n2\ty\n3\tz\"\n", r"{a:1,b:\x}; {a:2,b:y}; {a:3,b:z\}"),
        ("a,b\n\"6 inch,a\nbolt,b\n\"nut\",c\nx,d\n", "{a:x,b:d} a quote opens in this row"),
    ];
    for (contents, expected) in cases {
        let found = inferred(&mut client, contents, "");
        let is_whole = found == expected || !expected.ends_with('}');
        assert!(found.starts_with(expected) && is_whole, "{contents:?} gave {found}");
    }
    let totalled = "a,n\nA,1\nB,2\nTotal,3\n";
    assert_eq!(inferred(&mut client, totalled, ", totals = 'skip'"), "{a:A,n:1}; {a:B,n:2}");
    assert!(inferred(&mut client, totalled, ", totals = 'keep'").ends_with("{a:Total,n:3}"));
}

#[test]
fn json_lines_may_have_what_python_writes() {
    let files = Files::new();
    files.save("a.jsonl", "{\"n\": 1}\n{\"s\": \"\\\"NaN\", \"n\": NaN}\n{\"n\": -Infinity}\n");
    let source = format!("CREATE SOURCE t {}", files.options("format = 'jsonl', null = 'n/a'"));
    let (_freshet, mut client) = Freshet::start(&source);
    files.append("a.jsonl", "{\"n\": \"n/a\"}\n");
    client.reaches(
        "SELECT n + 1, s FROM t ORDER BY 1",
        "-Infinity NULL; 2 NULL; NaN \"NaN; NULL NULL",
    );
}

#[test]
fn random_values_survive_csv_that_arrives_in_pieces() {
    let (_freshet, mut client) = Freshet::start("");
    let pieces = ["a", "ü", "\"", ",", ";", "\t", "\n", "\r\n", " ", "Total", "1", "東"];
    for seed in 0..9 {
        let (mut random, delimiter) =
            (StdRng::seed_from_u64(seed), [",", ";", "\t"][seed as usize % 3]);
        let (mut text, mut rows) = (format!("id{delimiter}v\n"), Vec::new());
        for id in 0..30 {
            let value: String =
                (0..4).map(|_| pieces[random.random_range(0..pieces.len())]).collect();
            text += &format!("{id}{delimiter}\"{}\"\n", value.replace('"', "\"\""));
            rows.push(format!("{id} {value}"));
        }
        let files = Files::new();
        client
            .run(&format!("CREATE SOURCE t (id int, v text) {}", files.options("format = 'csv'")));
        let mut file = std::fs::File::create(files.path("a.csv")).unwrap();
        for piece in text.as_bytes().chunks(random.random_range(60..120)) {
            std::io::Write::write_all(&mut file, piece).unwrap();
            std::thread::sleep(std::time::Duration::from_millis(30));
        }
        client.reaches("SELECT * FROM t ORDER BY id", &rows.join("; "));
        client.run("DROP SOURCE t");
    }
}
