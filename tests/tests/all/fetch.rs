//! `pmu-list --fetch`, from folders and from a server of our own on the loopback interface.

use std::{
    fs,
    io::{BufRead, BufReader, Read, Write},
    net::TcpListener,
    sync::{Arc, Mutex},
    thread,
};
use tests::{Output, Shell, material};

const INSTALLED: &str = "home/.local/share/tdtools";

/// Answers each request with what `respond` makes of its path. Gives its address.
fn serve(respond: impl Fn(&str) -> Vec<u8> + Send + 'static) -> String {
    serve_ranges(move |path, _| respond(path))
}

/// Like [`serve`], but `respond` also gets the offset from which the file is wanted.
fn serve_ranges(respond: impl Fn(&str, usize) -> Vec<u8> + Send + 'static) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    thread::spawn(move || {
        for mut client in listener.incoming().flatten() {
            let request: Vec<_> = BufReader::new(&client)
                .lines()
                .map_while(Result::ok)
                .take_while(|line| !line.is_empty())
                .collect();
            let offset = request.iter().find_map(|line| {
                let line = line.to_lowercase();
                line.strip_prefix("range: bytes=")?
                    .trim_end_matches('-')
                    .parse()
                    .ok()
            });
            // A client that has met an error elsewhere may have gone.
            if let Some(path) = request.first().and_then(|line| line.split(' ').nth(1)) {
                let _ = client.write_all(&respond(path, offset.unwrap_or(0)));
            }
        }
    });
    address.to_string()
}

fn response(status: u16, length: usize, body: &[u8]) -> Vec<u8> {
    [
        format!("HTTP/1.1 {status} X\r\nContent-Length: {length}\r\nConnection: close\r\n\r\n")
            .as_bytes(),
        body,
    ]
    .concat()
}

type Fault = fn(&[u8]) -> Vec<u8>;

/// Ways to fail at sending a file, and what the user is told.
const FAULTS: [(Fault, &str); 3] = [
    (|_| response(404, 0, b""), "404"),
    (|file| response(200, file.len(), &file[..100]), "cut off"),
    (
        |file| response(200, file.len(), &[b"?", &file[1..]].concat()),
        "checksum",
    ),
];

fn fetch(shell: &Shell, arguments: &str) -> Output {
    shell.run(&format!(
        "NO_PROXY=127.0.0.1 no_proxy=127.0.0.1 pmu-list --fetch {arguments}"
    ))
}

fn contents(shell: &Shell) -> String {
    shell
        .run(&format!(
            "cd {INSTALLED} && find -L . -type f ! -name .lock | sort | xargs cksum"
        ))
        .ok()
        .stdout
}

#[test]
fn a_failed_download_says_why_and_changes_nothing() {
    let shell = Shell::new();
    shell.write(
        &format!("{INSTALLED}/catalog/intel-perfmon/mapfile.csv"),
        "kept",
    );
    let before = contents(&shell);
    for (fault, cause) in FAULTS {
        let server = serve(move |_| fault(&[b' '; 100_000]));
        let output = fetch(
            &shell,
            &format!("--model spr --from http://me:secret@{server}/"),
        )
        .exits(125)
        .says("mapfile.csv")
        .says(cause);
        assert!(!output.stderr.contains("secret"), "{output}");
        assert_eq!(contents(&shell), before);
    }
    fetch(&shell, "--all --from nowhere")
        .exits(2)
        .says("nowhere/");
    fetch(&shell, "--all --from ftp://127.0.0.1")
        .exits(2)
        .says("not ftp");
    assert_eq!(contents(&shell), before);
}

#[test]
#[ignore = "needs the vendors' files"]
fn a_fetch_adds_one_cpus_files_or_none() {
    let (shell, read) = (Shell::new(), |path: &str| {
        fs::read(material(&format!("vendor{path}"))).unwrap()
    });
    let whole = move |path: &str| response(200, read(path).len(), &read(path));
    let server = serve(whole);
    fetch(&shell, &format!("--model spr --from http://{server}"))
        .ok()
        .note("catalog-installed");
    shell
        .run("pmu-list --model spr ocr.demand_data_rd.dram")
        .ok()
        .find("event", &[("source", "intel-perfmon")]);
    let unfetched = shell.run("pmu-list --model zen5").ok();
    assert!(
        unfetched.has_note("no-catalog") && !unfetched.has_note("bad-catalog"),
        "{unfetched}"
    );

    let before = contents(&shell);
    for (fault, cause) in FAULTS {
        let server = serve(move |path| {
            if path.ends_with("amdzen5/pipeline.json") {
                fault(&read(path))
            } else {
                whole(path)
            }
        });
        fetch(&shell, &format!("--model zen5 --from http://{server}"))
            .exits(125)
            .says("amdzen5/pipeline.json")
            .says(cause);
        assert_eq!(contents(&shell), before);
    }

    fetch(&shell, &format!("--model zen5 --from http://{server}")).ok();
    for model in ["spr", "zen5"] {
        let output = shell.run(&format!("pmu-list --model {model}")).ok();
        assert!(
            !output.has_note("no-catalog") && !output.has_note("bad-catalog"),
            "{output}"
        );
    }
}

#[test]
#[ignore = "needs the vendors' files"]
fn fetching_all_gives_what_the_mirror_gives_in_place() {
    let (shell, in_place) = (Shell::new(), Shell::new().catalog());
    fetch(
        &shell,
        &format!("--all --from '{}'", material("vendor").display()),
    )
    .ok();
    for model in ["adl", "gnr", "0x00000000410fd490"] {
        let script = format!("pmu-list --model {model} && pmu-list --model {model} --metrics");
        assert!(
            shell.run(&script).ok().stdout == in_place.run(&script).ok().stdout,
            "{model}"
        );
    }
}

/// What a server has been asked for.
#[derive(Clone, Default)]
struct Requests(Arc<Mutex<Vec<String>>>);

impl Requests {
    /// Adds a request, and tells whether it is the first for its path.
    fn add(&self, path: &str) -> bool {
        let mut paths = self.0.lock().unwrap();
        let is_first = paths.iter().all(|earlier| earlier != path);
        paths.push(path.into());
        is_first
    }

    fn take(&self) -> Vec<String> {
        std::mem::take(&mut self.0.lock().unwrap())
    }
}

fn vendor_file(path: &str) -> Vec<u8> {
    fs::read(material(&format!("vendor{path}"))).unwrap()
}

#[test]
fn a_busy_source_is_tried_again_and_so_is_the_next() {
    let requests = Requests::default();
    let busy = serve(move |path| response(if requests.add(path) { 429 } else { 410 }, 0, b""));
    let empty = serve(|_| response(404, 0, b""));

    let sources = format!("--model spr --from http://{busy} --from http://{empty}");
    let output = fetch(&Shell::new(), &sources).exits(125);
    assert!(!output.stderr.contains("429"), "{output}");
    output.says("410").says("404");
}

#[test]
fn a_socks_proxy_is_used() {
    // The proxy grants any connection, and answers in the server's place.
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let proxy = listener.local_addr().unwrap();
    thread::spawn(move || {
        for mut client in listener.incoming().flatten() {
            let granted = [5, 0, 0, 1, 127, 0, 0, 1, 0, 0];
            for answer in [&[5, 0][..], &granted, &response(451, 0, b"")] {
                let _ = client.read(&mut [0; 4096]);
                let _ = client.write_all(answer);
            }
        }
    });

    let server = serve(|_| response(404, 0, b""));
    let script = format!(
        "unset NO_PROXY no_proxy
         ALL_PROXY=socks5://{proxy} pmu-list --fetch --model spr --from http://{server}"
    );
    Shell::new().run(&script).exits(125).says("451");
}

#[test]
#[ignore = "needs the vendors' files"]
fn a_file_that_is_cut_off_goes_on_from_there() {
    let server = serve_ranges(|path, offset| {
        let file = vendor_file(path);
        match offset {
            0 => response(200, file.len(), &file[..file.len() / 2]),
            _ => response(206, file.len() - offset, &file[offset..]),
        }
    });
    fetch(
        &Shell::new(),
        &format!("--model zen5 --from http://{server}"),
    )
    .ok()
    .note("catalog-installed");
}

#[test]
#[ignore = "needs the vendors' files"]
fn a_second_fetch_downloads_only_what_the_first_did_not_get() {
    let requests = Requests::default();
    let server = serve({
        let requests = requests.clone();
        move |path| {
            if requests.add(path) && path.ends_with("amdzen5/pipeline.json") {
                return response(404, 0, b"");
            }
            response(200, vendor_file(path).len(), &vendor_file(path))
        }
    });

    let shell = Shell::new();
    let arguments = format!("--model zen5 --from http://{server}");
    fetch(&shell, &arguments).exits(125);
    fetch(&shell, &arguments).ok();

    let mut paths = requests.take();
    let count = paths.len();
    paths.sort();
    paths.dedup();
    assert_eq!(count, paths.len() + 1);
}
