//! Helps to put figures and names into sentences and cells.

use rankfold_profile::RankSet;
use textwrap::core::display_width;

pub fn capitalised(phrase: &str) -> String {
    let mut characters = phrase.chars();
    characters.next().into_iter().flat_map(char::to_uppercase).chain(characters).collect()
}

/// The verb that agrees with `ranks`.
pub fn agreeing<'w>(ranks: &RankSet, one: &'w str, many: &'w str) -> &'w str {
    if ranks.len() == 1 { one } else { many }
}

/// Cuts from the middle, since both a name's start and a place's line number matter.
pub fn shortened(text: &str, width: usize) -> String {
    if display_width(text) <= width {
        return text.to_owned();
    }
    let take = |characters: &mut dyn Iterator<Item = char>, mut room: usize| -> Vec<char> {
        let fits = |character: &char| {
            let left = room.checked_sub(display_width(character.encode_utf8(&mut [0; 4])));
            left.inspect(|left| room = *left).is_some()
        };
        characters.take_while(fits).collect()
    };
    let head = take(&mut text.chars(), (width - 1) / 3);
    let tail = take(&mut text.chars().rev(), width - 1 - (width - 1) / 3);
    head.into_iter().chain(['…']).chain(tail.into_iter().rev()).collect()
}

/// The names of kernels made from templates run to thousands of characters.
pub fn short_kernel(name: &str) -> String {
    shortened(name, 100)
}
