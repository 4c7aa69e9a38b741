//! Files as people save them read like clean ones, or are refused with the option that settles it.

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

fn encodings(text: &str) -> [Vec<u8>; 6] {
    let marked = format!("\u{feff}{text}");
    [
        text.replace('\n', "\r\n").into(),
        marked.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        marked.encode_utf16().flat_map(u16::to_be_bytes).collect(),
        text.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        text.chars().map(|latin| latin as u8).collect(),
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
    let cases: [(&[u8], _, _); 4] = [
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
