//! `manuals FOLDER` writes the man pages, completions and schema that belong in a prefix's `share`.

use clap_complete::Shell;
use shared::tool::command;
use std::{env, fs, io, path::PathBuf};

const COMPLETIONS: [(Shell, &str); 3] = [
    (Shell::Bash, "bash-completion/completions"),
    (Shell::Zsh, "zsh/site-functions"),
    (Shell::Fish, "fish/vendor_completions.d"),
];

fn main() -> io::Result<()> {
    let share = PathBuf::from(
        env::args_os()
            .nth(1)
            .ok_or_else(|| io::Error::other("usage: manuals FOLDER"))?,
    );
    let folder = |name: &str| fs::create_dir_all(share.join(name)).map(|()| share.join(name));
    let commands = [
        command::<pmu_list::Cli>(),
        command::<evgen::Cli>(),
        command::<tdstat::Cli>(),
        command::<tddrill::Cli>(),
        command::<tdsample::Cli>(),
    ];
    for mut command in commands {
        clap_mangen::Man::new(command.clone())
            .manual("tdtools")
            .generate_to(folder("man/man1")?)?;
        let name = command.get_name().to_owned();
        for (shell, place) in COMPLETIONS {
            clap_complete::generate_to(shell, &mut command, &name, folder(place)?)?;
        }
    }
    fs::write(
        folder("tdtools")?.join("records.schema.json"),
        format!("{:#}\n", shared::record::schema()),
    )
}
