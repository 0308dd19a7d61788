//! `staunch bench`: what it reports, and never how fast.

use serde_json::{Value, json};

use crate::harness::run_shell;

const BENCH: &str = "$STAUNCH bench --time 1ms";

#[test]
fn alone_it_starts_two_ranks_and_prints_three_tables() {
    let outcome = run_shell(&format!("STAUNCH_RAILS=shm STAUNCH_HOST=here {BENCH}"));
    let parts: Vec<_> = outcome.expect(0, &[]).out.split("\n\n").collect();
    assert!(parts[0].ends_with("over shm, from rank 0 on here to rank 1 on here"), "{parts:?}");
    let tables: Vec<_> = parts[1..].iter().map(|it| (&it[..13], it.lines().count() - 2)).collect();
    assert_eq!(tables, [("[1/3] Latency", 24), ("[2/3] Bandwid", 13), ("[3/3] Message", 11)]);
    assert_eq!(outcome.err, "");
}

#[test]
fn in_a_job_it_picks_a_rank_on_another_host_and_gives_json() {
    let rank = format!("STAUNCH_HOST=node$((PMI_RANK / 2)) exec {BENCH} --json");
    let outcome = run_shell(&format!("STAUNCH_RAILS=shm,tcp $STAUNCH run -n 4 sh -c '{rank}'"));
    let report: Value = serde_json::from_str(&outcome.expect(0, &[]).out).unwrap();
    assert_eq!((&report["version"], &report["rail"]), (&json!(1), &json!("tcp")));
    assert_eq!(report["staunch"], env!("CARGO_PKG_VERSION"));
    let ranks = json!([{ "rank": 0, "host": "node0" }, { "rank": 2, "host": "node1" }]);
    assert_eq!(report["ranks"], ranks);
    for (table, sizes, figures) in [
        ("latency", [0, 4 << 20], &["median_us", "p99_us"][..]),
        ("bandwidth", [1 << 10, 4 << 20], &["mb_per_s", "allocated_mb_per_s"]),
        ("message_rate", [1, 1 << 10], &["messages_per_s"]),
    ] {
        let rows = report[table].as_array().unwrap();
        assert_eq!([&rows[0], &rows[rows.len() - 1]].map(|row| &row["bytes"]), sizes);
        for row in rows {
            assert!(figures.iter().all(|&figure| row[figure].as_f64() > Some(0.0)), "{row}");
        }
    }
    assert!(outcome.err.contains("[3/3] Message rate"), "{outcome:?}");
}

#[test]
fn what_it_cannot_do_is_explained() {
    let one = "bench: it takes two ranks, and this job has one";
    run_shell(&format!("$STAUNCH run -n 1 {BENCH}")).expect(1, &[one]);
    for (line, status, words) in [
        (format!("STAUNCH_RAILS=pigeon {BENCH}"), 1, "pigeon"),
        (format!("PMIX_RANK=0 OMPI_COMM_WORLD_SIZE=2 {BENCH}"), 1, "PMI"),
        ("$STAUNCH bench --time soon".into(), 2, "--time"),
    ] {
        let outcome = run_shell(&line);
        assert!(outcome.status == status && outcome.err.contains(words), "{outcome:?}");
        assert_eq!(outcome.out, "");
    }
}
