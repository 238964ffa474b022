//! Machine code into text.

use iced_x86::{DecoderOptions, Formatter, GasFormatter};
use object::Architecture;
use yaxpeax_arch::{Decoder, U8Reader};
use yaxpeax_arm::armv8::a64::{InstDecoder, Opcode, Operand};

pub struct Disassembled {
    pub address: u64,
    pub text: String,
    /// Where a direct call or jump goes.
    pub target: Option<u64>,
}

/// None for an architecture that we cannot read.
pub fn disassemble(
    architecture: Architecture,
    code: &[u8],
    address: u64,
) -> Option<Vec<Disassembled>> {
    match architecture {
        Architecture::X86_64 | Architecture::X86_64_X32 => Some(x86(64, code, address)),
        Architecture::I386 => Some(x86(32, code, address)),
        Architecture::Aarch64 => {
            let words = code.as_chunks().0.iter().zip(0u64..);
            Some(
                words
                    .map(|(word, index)| arm(word, address.wrapping_add(4 * index)))
                    .collect(),
            )
        }
        _ => None,
    }
}

fn x86(bits: u32, code: &[u8], address: u64) -> Vec<Disassembled> {
    let mut formatter = GasFormatter::new();
    let options = formatter.options_mut();
    options.set_uppercase_hex(false);
    options.set_branch_leading_zeros(false);
    options.set_rip_relative_addresses(true);
    options.set_first_operand_char_index(7);
    let instructions =
        iced_x86::Decoder::with_ip(bits, code, address, DecoderOptions::NONE).into_iter();
    let describe = |instruction: iced_x86::Instruction| {
        let mut text = String::new();
        formatter.format(&instruction, &mut text);
        Disassembled {
            address: instruction.ip(),
            text,
            target: Some(instruction.near_branch_target()).filter(|&to| to != 0),
        }
    };
    instructions.map(describe).collect()
}

fn arm(word: &[u8; 4], address: u64) -> Disassembled {
    let Ok(instruction) = InstDecoder::default().decode(&mut U8Reader::new(word)) else {
        return Disassembled {
            address,
            text: format!(".inst {:#010x}", u32::from_le_bytes(*word)),
            target: None,
        };
    };
    let mut text = instruction.to_string();
    let relative = instruction
        .operands
        .iter()
        .find_map(|operand| match operand {
            Operand::PCOffset(distance) => Some((operand.to_string(), *distance)),
            _ => None,
        });
    let is_page = instruction.opcode == Opcode::ADRP;
    let target = relative.map(|(spelled, distance)| {
        let target = if is_page { address & !0xfff } else { address }.wrapping_add_signed(distance);
        text = text.replace(&spelled, &format!("{target:#x}"));
        target
    });
    Disassembled {
        address,
        text,
        target: target.filter(|_| !is_page),
    }
}
