//! Turns the machine code of x86 and AArch64 into text.

use iced_x86::{DecoderOptions, Formatter, GasFormatter};
use object::{Architecture, Object, ObjectSegment};
use yaxpeax_arch::{Decoder, U8Reader};
use yaxpeax_arm::armv8::a64::{InstDecoder, Opcode, Operand};

/// One instruction.
pub struct Disassembled {
    /// The address of its first byte.
    pub address: u64,
    /// The mnemonic and the operands.
    pub text: String,
    /// The address that a direct call or jump goes to.
    pub target: Option<u64>,
}

/// The instructions of code that starts at `address`, if the architecture is one that we can read.
pub fn disassemble(
    architecture: Architecture,
    code: &[u8],
    address: u64,
) -> Option<Vec<Disassembled>> {
    match architecture {
        Architecture::X86_64 | Architecture::X86_64_X32 => Some(disassemble_x86(64, code, address)),
        Architecture::I386 => Some(disassemble_x86(32, code, address)),
        Architecture::Aarch64 => Some(disassemble_arm(code, address)),
        _ => None,
    }
}

/// Whether the instruction at an address of a file is a call or a return.
pub fn is_call_or_return(elf: &object::File, address: u64) -> bool {
    const LONGEST_INSTRUCTION: usize = 15;

    let instructions = elf.segments().find_map(|segment| {
        let start = usize::try_from(address.checked_sub(segment.address())?).ok()?;
        let code = segment.data().ok()?.get(start..)?;
        let first = code.chunks(LONGEST_INSTRUCTION).next()?;
        disassemble(elf.architecture(), first, address)
    });
    let Some(first) = instructions.as_ref().and_then(|all| all.first()) else {
        return false;
    };

    // A prefix may come before the mnemonic, and a size or a kind of check after it.
    first
        .text
        .split(' ')
        .any(|word| word == "bl" || ["blr", "call", "ret"].iter().any(|it| word.starts_with(it)))
}

fn disassemble_x86(bits: u32, code: &[u8], address: u64) -> Vec<Disassembled> {
    let mut formatter = GasFormatter::new();
    let options = formatter.options_mut();
    options.set_uppercase_hex(false);
    options.set_branch_leading_zeros(false);
    options.set_rip_relative_addresses(true);
    options.set_first_operand_char_index(7);

    let mut listing = Vec::new();
    for instruction in iced_x86::Decoder::with_ip(bits, code, address, DecoderOptions::NONE) {
        let mut text = String::new();
        formatter.format(&instruction, &mut text);

        let target = instruction.near_branch_target();
        listing.push(Disassembled {
            address: instruction.ip(),
            text,
            target: (target != 0).then_some(target),
        });
    }
    listing
}

fn disassemble_arm(code: &[u8], address: u64) -> Vec<Disassembled> {
    let (words, _) = code.as_chunks();
    words
        .iter()
        .zip(0u64..)
        .map(|(word, index)| arm_instruction(word, address.wrapping_add(4 * index)))
        .collect()
}

fn arm_instruction(word: &[u8; 4], address: u64) -> Disassembled {
    let Ok(instruction) = InstDecoder::default().decode(&mut U8Reader::new(word)) else {
        return Disassembled {
            address,
            text: format!(".inst {:#010x}", u32::from_le_bytes(*word)),
            target: None,
        };
    };

    // The decoder prints a relative operand as a distance, and a reader needs the address.
    let mut text = instruction.to_string();
    let mut target = None;
    for operand in &instruction.operands {
        let Operand::PCOffset(distance) = *operand else {
            continue;
        };

        let absolute = if instruction.opcode == Opcode::ADRP {
            (address & !0xfff).wrapping_add_signed(distance)
        } else {
            *target.insert(address.wrapping_add_signed(distance))
        };
        text = text.replace(&operand.to_string(), &format!("{absolute:#x}"));
        break;
    }

    Disassembled {
        address,
        text,
        target,
    }
}
