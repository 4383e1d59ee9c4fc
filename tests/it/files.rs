//! A config, a SQL file, an event file and an export, as people and Windows save them.

use serde_json::json;

use crate::rig::*;

type Saved = (&'static str, fn(&str) -> Vec<u8>);

const HARMLESS: [Saved; 5] = [
    ("clean", |text| text.into()),
    ("CR LF", |text| text.replace('\n', "\r\n").into()),
    ("a byte-order mark", |text| format!("\u{feff}{text}").into()),
    ("no last newline", |text| text.trim_end().into()),
    ("all that, and blank lines", |text| {
        format!("\u{feff}\n \n{}", text.replace("}\n", "}\n\n\t\n")).trim_end().replace('\n', "\r\n").into()
    }),
];

const NOT_UTF8: [Saved; 4] = [
    ("Windows-1252", |text| text.chars().map(|letter| letter as u8).collect()),
    ("UTF-16", |text| format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect()),
    ("UTF-16 with no mark", |text| text.replace('é', "e").encode_utf16().flat_map(u16::to_le_bytes).collect()),
    ("UTF-16, big-endian", |text| format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_be_bytes).collect()),
];

async fn project(saved: Saved) -> (Rig, Vec<(&'static str, String)>) {
    let mut rig = Rig::new("", "").await;
    rig.has_kafka = false;
    let handler = "migrations = 'sql'\n[h]\nfields = { name = '$.name', note = { const = '''\ncafé\nau lait''' }, word = { const = '${WORD}' } }\nsql_file = 'add.sql'";
    rig.handlers(handler);
    let config = std::fs::read_to_string(rig.dir.path().join("hookonce.toml")).unwrap();
    let events = ["Zoé", "René"].map(|name| format!("{}\n", event(name, "t", "x", 1, json!({ "name": name }))));
    let files = vec![
        ("hookonce.toml", format!("env_file = 'vars'\n{config}")),
        ("vars", "# é\nexport WORD = \"thé vert\"\n".to_owned()),
        ("sql/1.sql", "-- é\nCREATE TABLE names (name text, note text, word text, own text);\n".to_owned()),
        ("add.sql", "-- é\nINSERT INTO names VALUES (:name, :note, :word, 'déjà\nvu') -- the end\n".to_owned()),
        ("events.jsonl", events.concat()),
    ];
    files.iter().for_each(|(name, text)| rig.write(name, saved.1(text)));
    (rig, files)
}

#[tokio::test]
async fn every_harmless_way_of_saving_gives_the_same_rows() {
    for saved in HARMLESS {
        let (rig, _) = project(saved).await;
        let (_run, url) = rig.serve("run").await;
        rig.cli(&format!("send shop events.jsonl --url {url}")).await.expect(0, &["2 events"]);
        rig.settle().await;
        let rows = ["René", "Zoé"].map(|name| format!("{name}|café\nau lait|thé vert|déjà\nvu"));
        assert_eq!(rig.db.rows("SELECT * FROM names ORDER BY 1").await, rows, "{}", saved.0);
        rig.write("export.jsonl", saved.1(&rig.cli("export --since start").await.out));
        rig.cli("drill --file export.jsonl --against-live").await.expect(0, &["drilling 2 events", "passed"]);
    }
}

#[tokio::test]
async fn a_file_that_is_not_utf8_is_named_as_such() {
    let (rig, mut files) = project(HARMLESS[0]).await;
    let line = json!({ "source": "shop", "id": "é", "type": "t", "time": "2026-01-01T00:00:00Z", "data": {} });
    files.push(("export.jsonl", format!("{line}\n")));
    for (name, text) in files {
        let line = match name {
            "events.jsonl" => "send shop events.jsonl",
            "export.jsonl" => "drill --file export.jsonl",
            _ => "check",
        };
        for saved in NOT_UTF8 {
            rig.write(name, saved.1(&text));
            rig.cli(line).await.expect(2, &[name, "UTF-8"]);
        }
        rig.write(name, text);
    }
}

#[tokio::test]
async fn an_unclear_line_of_variables_is_named_and_not_shown() {
    let (rig, _) = project(HARMLESS[0]).await;
    for text in ["A=1\nWORD=hunter2 # old", "A=1\nWORD: hunter2", "WORD=1\nWORD=hunter2", "A=1\nWORD=\"hunter2"] {
        rig.write("vars", text);
        assert!(!rig.cli("check").await.expect(2, &["vars:2"]).err.contains("hunter2"));
    }
}

#[tokio::test]
async fn slips_of_the_hand_are_named() {
    let (rig, files) = project(HARMLESS[0]).await;
    let (_run, url) = rig.serve("run").await;
    rig.write("bare.json", "{}");
    rig.cli(&format!("send shop bare.json --url {url}")).await.expect(0, &["will be a dead letter", "no ID"]);
    rig.write("sql/2.sql.txt", "");
    rig.cli("check").await.expect(2, &["2.sql.txt", "never run"]);
    let last = "[consumers.team.handlers.other.fields]\ndatabase = 'postgres://me:hunter2@db'";
    rig.write("hookonce.toml", format!("{}{last}", files[0].1));
    assert!(!rig.cli("check").await.expect(2, &["above the first [section]"]).err.contains("hunter2"));
}
