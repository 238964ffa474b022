//! Turns coloured terminal text on stdin into an SVG picture, for the README.

use anstyle_svg::{Palette, Term};
use std::io;

const COLOURS: [u32; 8] = [
    0x161b22, 0xff7b84, 0x5fd394, 0xe8b05a, 0x5b9bf5, 0xbc8cff, 0x56c8d8, 0xe3e8ef,
];

fn main() -> io::Result<()> {
    let palette = Palette(std::array::from_fn(|index| {
        let [_, red, green, blue] = COLOURS[index % COLOURS.len()].to_be_bytes();
        (red, green, blue).into()
    }));
    let picture = Term::new()
        .palette(palette)
        .render_svg(&io::read_to_string(io::stdin())?);
    // The library dims text past reading.
    print!("{}", picture.replace("opacity: 0.4", "opacity: 0.6"));
    Ok(())
}
