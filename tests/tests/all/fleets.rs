//! Prometheus and MPI.

use serde_json::Value;
use shared::record::{Count, Origin};
use std::{
    fs::{self, File},
    io::{Read, Write},
    net::{SocketAddr, TcpStream},
    process::Child,
    thread,
    time::Duration,
};
use tdstat::listen::Listener;
use tests::{Shell, Values};

fn request(address: SocketAddr, path: &str) -> TcpStream {
    let mut stream = TcpStream::connect(address).unwrap();
    stream
        .write_all(format!("GET {path} HTTP/1.1\r\nHost: test\r\n\r\n").as_bytes())
        .unwrap();
    stream
}

fn get(address: SocketAddr, path: &str) -> String {
    let mut response = String::new();
    request(address, path)
        .read_to_string(&mut response)
        .unwrap();
    response
}

fn observe(listener: &mut Listener, time_s: f64, event: &str) {
    let origin = Origin {
        time_s: Some(time_s),
        ..Origin::default()
    };
    listener.observe(
        &Count {
            event: event.into(),
            origin,
            value: Some(time_s),
            ..Count::default()
        }
        .into(),
    );
}

/// Asks until there is an answer.
fn eventually<T>(what: &str, mut ask: impl FnMut() -> Option<T>) -> T {
    let answer = (0..2400).find_map(|_| {
        thread::sleep(Duration::from_millis(50));
        ask()
    });
    answer.unwrap_or_else(|| panic!("gave up waiting for {what}"))
}

/// A process that ends with its test.
struct Running(Child);

impl Running {
    /// Its stdout goes to the file `NAME.out`, and its stderr to `NAME.err`.
    fn start(shell: &Shell, arguments: &[&str]) -> Self {
        let [out, err] = ["out", "err"]
            .map(|kind| File::create(shell.path(&format!("{}.{kind}", arguments[0]))).unwrap());
        Self(
            shell
                .command(arguments)
                .stdout(out)
                .stderr(err)
                .spawn()
                .unwrap(),
        )
    }

    /// The loopback address on which it listens, from its sockets in /proc.
    fn address(&self) -> String {
        let proc = format!("/proc/{}", self.0.id());
        eventually("a listening socket", || {
            let descriptors = fs::read_dir(format!("{proc}/fd")).unwrap();
            let own: Vec<_> = descriptors
                .filter_map(|entry| fs::read_link(entry.ok()?.path()).ok())
                .collect();
            fs::read_to_string(format!("{proc}/net/tcp"))
                .unwrap()
                .lines()
                .find_map(|line| {
                    let fields: Vec<_> = line.split_whitespace().collect();
                    let listening = fields[3] == "0A"
                        && own.contains(&format!("socket:[{}]", fields[9]).into());
                    let port = u16::from_str_radix(
                        fields[1].strip_prefix("0100007F:").filter(|_| listening)?,
                        16,
                    );
                    Some(format!("127.0.0.1:{}", port.unwrap()))
                })
        })
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

#[test]
fn a_bare_port_is_loopback_and_scrapers_see_only_whole_intervals() {
    let mut listener = Listener::bind("0").unwrap();
    let address = listener.address();
    assert!(address.ip().is_loopback());
    observe(&mut listener, 1.0, "e");
    listener.publish();
    observe(&mut listener, 2.0, "e");
    assert!(get(address, "/metrics").contains("tdtools_event_total{event=\"e\"} 1\n"));
    listener.publish();
    assert!(get(address, "/metrics").contains("tdtools_event_total{event=\"e\"} 3\n"));
    assert!(get(address, "/other").starts_with("HTTP/1.1 404"));
    assert!(
        Listener::bind(&address.to_string())
            .err()
            .unwrap()
            .message
            .starts_with("cannot listen on 127.0.0.1:")
    );
}

#[test]
fn stuck_scrapers_stall_neither_the_counting_nor_another_scraper() {
    let mut listener = Listener::bind("0").unwrap();
    let address = listener.address();
    // More than the sockets' buffers take.
    observe(&mut listener, 1.0, &"e".repeat(3 << 20));
    listener.publish();
    let mut silent: Vec<_> = (0..40)
        .map(|_| TcpStream::connect(address).unwrap())
        .collect();
    let mut deaf = request(address, "/metrics");
    deaf.read_exact(&mut [0; 8]).unwrap();
    observe(&mut listener, 2.0, "later");
    listener.publish();
    assert!(get(address, "/metrics").contains("later"));
    assert_eq!(
        silent[0].read(&mut [0]).unwrap(),
        0,
        "the oldest connection made way"
    );
}

#[test]
#[ignore = "needs vpmu and promtool"]
fn the_textfile_is_replaced_whole_while_the_run_goes_on() {
    let shell = Shell::vpmu("spr", "dram-latency");
    let _tdstat = Running::start(&shell, &["tdstat", "-a", "-I", "50", "-o", "td.prom"]);
    let read = || fs::read_to_string(shell.path("td.prom")).ok();
    let first = eventually("an interval", read);
    let later = eventually("another interval", || read().filter(|text| *text != first));
    assert_eq!(
        later
            .matches("tdtools_node_percent{node=\"Retiring\"")
            .count(),
        1
    );
    shell.run("promtool check metrics < td.prom").ok();
}

#[test]
#[ignore = "needs vpmu and prometheus"]
fn prometheus_answers_with_the_values_that_were_printed() {
    let shell = Shell::vpmu("spr", "dram-latency").options(&["--noise", "0.1"]);
    let tdstat = Running::start(
        &shell,
        &["tdstat", "-a", "-I", "200", "--listen", "0", "--json"],
    );
    let server = Shell::new();
    let job = format!(
        "{{job_name: td, scrape_interval: 1s, static_configs: [{{targets: ['{}']}}]}}",
        tdstat.address()
    );
    server.write("prometheus.yml", format!("scrape_configs: [{job}]"));
    let options = [
        "--config.file=prometheus.yml",
        "--storage.tsdb.path=data",
        "--web.listen-address=127.0.0.1:0",
    ];
    let prometheus = Running::start(&server, &[&["prometheus"], &options[..]].concat());
    let query = format!(
        "promtool query instant -o json http://{} 'tdtools_node_percent{{level=\"1\"}}'",
        prometheus.address()
    );
    let series = eventually("a scrape", || {
        serde_json::from_str::<Vec<Value>>(&server.run(&query).stdout)
            .ok()
            .filter(|series| !series.is_empty())
    });
    assert_eq!(series.len(), 4);

    eventually("an interval with the scraped values", || {
        let printed: Vec<Value> = shell
            .read("tdstat.out")
            .lines()
            .filter_map(|line| line.parse().ok())
            .collect();
        let has = |interval: &[Value], series: &Value| {
            let value = series["value"][1].as_str().unwrap().parse::<f64>().ok();
            interval.iter().any(|node| {
                node["name"] == series["metric"]["node"] && node["value"].as_f64() == value
            })
        };
        let mut intervals = printed.chunk_by(|one, other| one["time_s"] == other["time_s"]);
        intervals
            .any(|interval| series.iter().all(|series| has(interval, series)))
            .then_some(())
    });
}

#[test]
#[ignore = "needs vpmu and mpirun"]
fn four_ranks_merge_into_one_tree() {
    let shell = Shell::new().env("VPMU", tests::material("vpmu/vpmu"));
    let rank = "$VPMU --machine spr --workload dram-latency -- tdstat -o r%r.jsonl -- spin 0.2";
    shell
        .run(&format!(
            "mpirun --allow-run-as-root --oversubscribe --bind-to none --mca oob_tcp_if_include lo -n 4 {rank}"
        ))
        .ok();
    let ranks = [0, 1, 2, 3].map(|rank| shell.run(&format!("cat r{rank}.jsonl")).ok());
    assert_eq!(
        ranks
            .each_ref()
            .map(|rank| rank.first("run").number("rank")),
        [0.0, 1.0, 2.0, 3.0]
    );

    let merged = shell.run("tdstat --import r?.jsonl").ok();
    let sum: f64 = ranks
        .iter()
        .map(|rank| rank.node("Backend_Bound").number("amount"))
        .sum();
    assert!(
        (merged.node("Backend_Bound").number("amount") / sum - 1.0).abs() < 1e-6,
        "{merged}"
    );
    assert_eq!(
        merged.column("node", "name"),
        ranks[0].column("node", "name")
    );
}

#[test]
fn a_rank_in_the_name_needs_a_launcher() {
    let shell = Shell::new();
    let save = |variables: &str| {
        shell.run(&format!(
            "env -i PATH=\"$PATH\" {variables} pmu-list --model spr --metrics -o r%r.jsonl"
        ))
    };
    save("").exits(2).says("%r needs a rank");
    save("SLURM_PROCID=7").ok();
    save("SLURM_PROCID=0 PMIX_RANK=3").ok();
    shell.run("ls r*").prints("r3.jsonl\nr7.jsonl\n");
}
