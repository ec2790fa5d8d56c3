//! Lists that are indexed by ids.

/// The item at `index` of a list that grows at need.
#[inline(always)]
pub fn at<T: Default>(list: &mut Vec<T>, index: usize) -> &mut T {
    #[cold]
    fn grow<T: Default>(list: &mut Vec<T>, index: usize) -> &mut T {
        list.resize_with(index + 1, T::default);
        &mut list[index]
    }
    if index < list.len() { &mut list[index] } else { grow(list, index) }
}
