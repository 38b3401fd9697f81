//! `soundex`: a code that English names share if they sound alike.

const CODE_LENGTH: usize = 4;

/// The first letter of `name`, and a digit for each of the next three consonant sounds. A name that
/// does not start with an ASCII letter is its own code.
pub(super) fn soundex(name: &str) -> String {
    let mut letters = name.chars().map(|letter| letter.to_ascii_uppercase());
    let Some(first) = letters.next().filter(char::is_ascii_alphabetic) else {
        return name.to_owned();
    };

    let mut code = String::from(first);
    let mut last_sound = sound(first);
    // Unlike a vowel, an H or a W does not part two consonants of one sound.
    for letter in letters.filter(|letter| !matches!(letter, 'H' | 'W')) {
        let this_sound = sound(letter);
        if this_sound != last_sound {
            code.extend(this_sound);
        }
        if code.len() == CODE_LENGTH {
            break;
        }
        last_sound = this_sound;
    }
    format!("{code:0<CODE_LENGTH$}")
}

/// The digit of a capital consonant's sound.
fn sound(letter: char) -> Option<char> {
    match letter {
        'B' | 'F' | 'P' | 'V' => Some('1'),
        'C' | 'G' | 'J' | 'K' | 'Q' | 'S' | 'X' | 'Z' => Some('2'),
        'D' | 'T' => Some('3'),
        'L' => Some('4'),
        'M' | 'N' => Some('5'),
        'R' => Some('6'),
        _ => None,
    }
}
