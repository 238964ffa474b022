//! The true tree of a simulated run, and a tool's records against it.

use crate::{
    Output, Shell, Values, truth,
    workloads::{rivals, workload},
};
use serde_json::Value;

pub const MACHINES: [&str; 8] = [
    "skx",
    "icx",
    "spr",
    "spr-guest",
    "adl",
    "zen4",
    "zen5",
    "neoverse-v2",
];
pub const STEADY: [&str; 4] = ["dram-latency", "mispredict", "icache", "fp-mul-lat"];

pub struct TrueNode {
    pub pmu: String,
    /// In lower case and without `tma_`.
    pub name: String,
    pub level: u64,
    pub value: f64,
}

/// A machine that runs one of vpmu's workloads or of ours.
pub struct Scene {
    machine: String,
    workload: String,
    truth: Value,
    _folder: tempfile::TempDir,
}

/// The spelling in which our names, Intel's and Linux's agree.
pub fn plain_name(name: &str) -> String {
    name.to_lowercase().trim_start_matches("tma_").into()
}

impl Scene {
    /// `seconds` is the CPU time of the runs that will be compared with it.
    pub fn new(machine: &str, name: &str, seconds: f64) -> Self {
        Self::described(machine, name, workload(name), seconds)
    }

    /// Frontend_Bound and Backend_Bound are equal, after this machine's corrections to them.
    pub fn tied(machine: &str) -> Self {
        let scene = |frontend| Self::described(machine, "tied", Some(rivals(frontend)), 1.0);
        let nodes = scene(0.38).nodes();
        let value = |name: &str| nodes.iter().find(|node| node.name == name).unwrap().value;
        scene(0.38 + (value("backend_bound") - value("frontend_bound")) / 200.0)
    }

    fn described(machine: &str, name: &str, description: Option<Value>, seconds: f64) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let workload = description.map_or(name.into(), |description| {
            let path = folder.path().join("workload.json");
            std::fs::write(&path, description.to_string()).unwrap();
            path.display().to_string()
        });
        let truth = truth(machine, &workload, &["--seconds", &seconds.to_string()]);
        Self {
            machine: machine.into(),
            workload,
            truth,
            _folder: folder,
        }
    }

    /// With the watchdog on, as most distributions have it.
    pub fn on(&self, shell: Shell) -> Shell {
        shell
            .on(&self.machine, &self.workload)
            .options(&["--watchdog", "1"])
    }

    pub fn nodes(&self) -> Vec<TrueNode> {
        TrueNode::all_of(&self.truth)
    }

    /// Each PMU whose first finding is not the true bottleneck, with both paths.
    pub fn wrong_findings(&self, output: &Output) -> Vec<String> {
        let wrong = |(pmu, path): (&String, &Value)| {
            let names = |path: Vec<&str>| path.into_iter().map(plain_name).collect::<Vec<_>>();
            let expected = names(path.as_array()?.iter().filter_map(Value::as_str).collect());
            let found = names(output.find("finding", &[("pmu", pmu)]).texts("path"));
            (found != expected).then(|| {
                format!(
                    "{} {} {pmu}: {found:?}, not {expected:?}",
                    self.machine, self.workload
                )
            })
        };
        self.truth["bottleneck"]
            .as_object()
            .unwrap()
            .iter()
            .filter_map(wrong)
            .collect()
    }
}

impl TrueNode {
    /// The nodes of each PMU in what a `truth` program printed.
    pub fn all_of(truth: &Value) -> Vec<Self> {
        let mut nodes = Vec::new();
        for (pmu, tree) in truth.as_object().unwrap() {
            for (name, node) in tree.as_object().into_iter().flatten() {
                if let (Some(level), Some(value)) = (node["level"].as_u64(), node["value"].as_f64())
                {
                    nodes.push(Self {
                        pmu: pmu.clone(),
                        name: plain_name(name),
                        level,
                        value,
                    });
                }
            }
        }
        nodes
    }

    /// Its record among a run's `node` records.
    pub fn among<'a>(&self, records: &'a [Value]) -> Option<&'a Value> {
        records
            .iter()
            .find(|node| node["pmu"] == self.pmu && plain_name(node.text("name")) == self.name)
    }
}
