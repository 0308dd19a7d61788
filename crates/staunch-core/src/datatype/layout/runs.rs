//! A layout as the runs of bytes that it covers.

use std::ops::ControlFlow;

use super::{Layout, Shape};

impl Layout {
    /// Gives `visit` the offset and length of each run in `len` bytes of an array of these, after
    /// the first `skip`.
    pub fn visit_array(
        &self,
        (origin, stride): (isize, isize),
        skip: usize,
        mut len: usize,
        visit: &mut impl FnMut(isize, usize) -> ControlFlow<()>,
    ) -> ControlFlow<()> {
        if len == 0 {
            return ControlFlow::Continue(());
        }
        if self.is_block() && stride == self.size as isize {
            return self.visit_part(origin, skip, len, visit);
        }
        let (mut index, mut skip) = (skip / self.size, skip % self.size);
        while len > 0 {
            let part = len.min(self.size - skip);
            let origin = origin.wrapping_add(stride.wrapping_mul(index as isize));
            self.visit_part(origin, skip, part, visit)?;
            (index, skip, len) = (index + 1, 0, len - part);
        }
        ControlFlow::Continue(())
    }

    fn visit_part(
        &self,
        origin: isize,
        skip: usize,
        mut len: usize,
        visit: &mut impl FnMut(isize, usize) -> ControlFlow<()>,
    ) -> ControlFlow<()> {
        let origin = origin.wrapping_add(self.offset);
        match &self.shape {
            Shape::Block => visit(origin.wrapping_add_unsigned(skip), len),
            Shape::Spaced(blocks) => {
                Self::block(blocks.size).visit_array((origin, blocks.stride), skip, len, visit)
            }
            Shape::Strided { stride, item } => {
                item.visit_array((origin, *stride), skip, len, visit)
            }
            Shape::List(list) => {
                let first = list.starts.partition_point(|&start| start <= skip) - 1;
                let mut skip = skip - list.starts[first];
                for part in &list.parts[first..] {
                    let taken = len.min(part.size - skip);
                    part.visit_part(origin, skip, taken, visit)?;
                    (skip, len) = (0, len - taken);
                    if len == 0 {
                        break;
                    }
                }
                ControlFlow::Continue(())
            }
        }
    }

    /// The same bytes, in a tree of at most two levels.
    pub fn flattened(&self) -> Self {
        let mut list = Vec::new();
        _ = self.visit_array((0, 0), 0, self.size, &mut |offset, len| {
            Self::block(len).shifted(offset).append_to(&mut list);
            ControlFlow::Continue(())
        });
        Self::joined(list)
    }
}
