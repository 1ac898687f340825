//! Results in each format, with values that try to be more than text.

use std::process::Stdio;

use serde_json::{Value, json};

use crate::support::{Ran, Sandbox, rows};

/// A sandbox whose file `r` has two reports of each value.
fn reports_of(values: &[&str]) -> Sandbox {
    let sandbox = Sandbox::with_task("--threshold 2 --layers count --scheme adss");
    sandbox.write("in.json", json!([values, values].concat()).to_string());
    sandbox.simulate("in.json --out r");
    sandbox
}

#[test]
fn the_table_is_a_tree_with_remainders_and_aligns_wide_scripts() {
    let sandbox = Sandbox::with_task("--threshold 3 --layers a,b --name demo");
    sandbox.write("in.csv", "a,b,n\n日本,東京,5\n日本,奈良,1\nPeru,,3\nChad,Ati,1\n");
    sandbox.simulate("in.csv --count-column n --out r");
    let table = sandbox.ok("aggregate --task t r").stdout;
    let expected = [
        "a / b              count  share",
        "日本                   6  60.0%",
        "├─ 東京                5  50.0%",
        "└─ (not revealed)      1  10.0%",
        "Peru                   3  30.0%",
        "└─ \"\"                  3  30.0%",
        "(not revealed)         1  10.0%",
    ];
    assert_eq!(table.lines().skip(2).take(7).collect::<Vec<_>>(), expected);
}

#[test]
fn no_format_lets_a_value_drive_a_terminal() {
    let values = ["\u{1b}[2Jx", "a\nb", "a\u{9b}b", "a\u{202e}b", "a\u{7f}b"];
    let sandbox = reports_of(&values);
    for format in ["table", "json", "jsonl"] {
        let text = sandbox.ok(&format!("aggregate --task t r --format {format}")).stdout;
        assert!(
            !text.contains(['\u{1b}', '\u{9b}', '\u{202e}', '\u{7f}']) && !text.contains("a\nb"),
            "{format}"
        );
    }
    let mut expected = values.map(|value| format!("{value}=2"));
    expected.sort();
    assert_eq!(rows(&sandbox.json("aggregate --task t r")), expected);
}

#[test]
fn csv_runs_no_formula_and_keeps_its_columns_apart() {
    let sandbox =
        reports_of(&["=1+1", "+cmd", "-5", "-inf", "@x", "'q", "a;=b", "say \"hi\", twice"]);
    sandbox.ok("aggregate --task t r --out result.csv");
    let text = sandbox.text("result.csv");
    let cells: Vec<_> = text.lines().map(|line| line.splitn(4, ',').last().unwrap()).collect();
    let expected = [
        "layer_count,count",
        "''q,2",
        "'+cmd,2",
        "-5,2",
        "'-inf,2",
        "'=1+1,2",
        "'@x,2",
        "\"a;=b\",2",
        "\"say \"\"hi\"\", twice\",2",
    ];
    assert_eq!(cells, expected);
}

#[test]
fn auxiliary_data_comes_out_for_revealed_leaves_only() {
    let sandbox = Sandbox::with_task("--threshold 2 --layers a,b --aux-bytes 8");
    sandbox.write("in.csv", "a,b,ms\nx,y,=7\nx,y,007\nx,rare,secret\nx,y,\n");
    sandbox.simulate("in.csv --aux-column ms --corrupt replay=1 --out r");
    sandbox.ok("aggregate --task t r --aux-out aux.jsonl");
    let records: Vec<Value> =
        sandbox.text("aux.jsonl").lines().map(|line| line.parse().unwrap()).collect();
    assert!(records.iter().all(|record| record["value"] == json!(["x", "y"])));
    assert_eq!(records.iter().map(|record| &record["aux"]).collect::<Vec<_>>(), ["", "007", "=7"]);
    sandbox.ok("aggregate --task t r --aux-out aux.csv");
    assert!(sandbox.text("aux.csv").ends_with(",2,x,y,'=7,\n"));
}

#[test]
fn a_closed_pipe_ends_the_command_quietly() {
    let sandbox = reports_of(&["a"]);
    for arguments in
        ["aggregate --task t r", "simulate --task t --key t/randomness.key --zipf 9 --out -"]
    {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let ran = Ran::of(sandbox.command(arguments).stdout(Stdio::from(writer)));
        assert_eq!((ran.code, ran.stderr.as_str()), (Some(0), ""));
    }
}

const MARKUP: [&str; 4] = [
    "</script><script>document.title='run'</script>",
    "<img src=x>",
    "<!--<script>",
    "/* script */",
];

#[test]
fn no_value_becomes_part_of_the_pages_source() {
    let page = |values: &[&str]| reports_of(values).ok("aggregate --task t r --format html").stdout;
    assert_eq!(page(&MARKUP).matches('<').count(), page(&["plain"]).matches('<').count());
}

#[test]
#[ignore = "needs chromium"]
fn a_browser_shows_markup_as_text() {
    let sandbox = reports_of(&MARKUP);
    sandbox.ok("aggregate --task t r --out page.html");
    let mut browser = std::process::Command::new("chromium");
    browser.args([
        "--headless",
        "--no-sandbox",
        "--disable-gpu",
        "--disable-background-networking",
        "--dump-dom",
    ]);
    browser
        .arg(format!("--user-data-dir={}", sandbox.path("profile").display()))
        .arg(sandbox.path("page.html"));
    let dom = Ran::of(&mut browser).stdout;
    assert!(dom.contains("<title>t</title>") && !dom.contains("<img"), "{dom}");
    for value in MARKUP {
        assert!(
            dom.contains(&format!(
                "<bdi>{}</bdi>",
                value.replace('<', "&lt;").replace('>', "&gt;")
            )),
            "{value}"
        );
    }
}
