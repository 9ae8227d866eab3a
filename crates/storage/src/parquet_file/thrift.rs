//! Just enough of Thrift's compact form to find where a footer's schema ends, and to read a page's header.

const MAX_DEPTH: u32 = 16;

const TRUE: u8 = 1;
const FALSE: u8 = 2;
const I32: u8 = 5;
const STRUCT: u8 = 12;

/// The 32-bit numbers and booleans of a struct, by field id.
pub type Numbers = [Option<i32>; 8];

/// Every method gives `None` for bytes that are cut off or make no sense.
pub struct Thrift<'a>(pub &'a [u8]);

impl Thrift<'_> {
    fn byte(&mut self) -> Option<u8> {
        self.0.split_off_first().copied()
    }

    fn unsigned(&mut self) -> Option<u64> {
        crate::decode::varint(&mut self.0)
    }

    fn signed(&mut self) -> Option<i64> {
        crate::decode::zigzag(&mut self.0)
    }

    /// The kind of the field after `id`, which moves on to it. Zero ends a struct.
    fn field(&mut self, id: &mut i64) -> Option<u8> {
        let head = self.byte()?;
        *id = if head >> 4 == 0 && head != 0 { self.signed()? } else { id.checked_add((head >> 4).into())? };
        Some(head & 15)
    }

    fn skip(&mut self, kind: u8, depth: u32) -> Option<()> {
        let length = match kind {
            TRUE | FALSE => 0,
            3 => 1,
            4..=6 => self.unsigned().map(|_| 0)?,
            7 => 8,
            8 => usize::try_from(self.unsigned()?).ok()?,
            9 | 10 if depth < MAX_DEPTH => {
                let head = self.byte()?;
                let count = if head >> 4 == 15 { self.unsigned()? } else { (head >> 4).into() };
                // In a list, a boolean takes a byte.
                return (0..count).try_for_each(|_| self.skip((head & 15).max(3), depth + 1));
            }
            STRUCT if depth < MAX_DEPTH => return self.skip_to(i64::MAX, depth + 1),
            _ => return None,
        };
        self.0.split_off(..length).map(drop)
    }

    /// Moves past the field `last` of a struct, or else past its end.
    pub fn skip_to(&mut self, last: i64, depth: u32) -> Option<()> {
        let mut id = 0;
        while id != last
            && let kind @ 1.. = self.field(&mut id)?
        {
            self.skip(kind, depth)?;
        }
        Some(())
    }

    /// Reads a struct. `inner` gets the numbers of the last struct within it.
    pub fn numbers(&mut self, mut inner: Option<&mut Numbers>) -> Option<Numbers> {
        let (mut numbers, mut id) = (Numbers::default(), 0);
        while let kind @ 1.. = self.field(&mut id)? {
            match (kind, numbers.get_mut(id as usize), &mut inner) {
                (TRUE | FALSE, Some(slot), _) => *slot = Some((kind == TRUE).into()),
                (I32, Some(slot), _) => *slot = Some(self.signed()?.try_into().ok()?),
                (STRUCT, _, Some(inner)) if id <= 8 => **inner = self.numbers(None)?,
                _ => self.skip(kind, 0)?,
            }
        }
        Some(numbers)
    }
}
