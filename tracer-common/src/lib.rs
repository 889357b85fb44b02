pub const MAX_TEXT: usize = 4096;
