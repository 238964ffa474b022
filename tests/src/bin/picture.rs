//! Turns coloured terminal text on stdin into an SVG picture, for the README.

use std::io;

fn main() -> io::Result<()> {
    print!(
        "{}",
        anstyle_svg::Term::new().palette(anstyle_svg::WIN10_CONSOLE).render_svg(&io::read_to_string(io::stdin())?)
    );
    Ok(())
}
