//! The constructors of derived datatypes.

use std::sync::Arc;

use staunch_core::datatype::{Distribution, Selection, TypeMap, scaled};

use crate::abi::*;
use crate::args::{self, Number, Out};
use crate::datatype::{self, Contents, Datatype, Definition};
use crate::error::{Error, Result, ensure};

/// A number that `MPI_Type_get_contents` gives back, in the array for its C type.
pub trait Argument: Number {
    fn list(contents: &mut Contents) -> &mut Vec<Self>;
}

macro_rules! arguments {
    ($($type:ident $list:ident)*) => {$(
        impl Argument for $type {
            fn list(contents: &mut Contents) -> &mut Vec<Self> {
                &mut contents.$list
            }
        }
    )*};
}

arguments!(c_int integers MPI_Aint addresses MPI_Count large_counts);

/// A constructor takes its arguments through these, in the order of its parameters.
impl Contents {
    fn number<N: Argument>(&mut self, number: N) -> i64 {
        N::list(self).push(number);
        number.wide()
    }

    fn count(&mut self, count: impl Argument) -> Result<usize> {
        self.number(count).count("count")
    }

    fn length(&mut self, length: impl Argument, name: &str) -> Result<usize> {
        at_least(0, self.number(length), name)
    }

    unsafe fn array<'a, N: Argument>(
        &mut self,
        array: *const N,
        len: usize,
        name: &str,
    ) -> Result<&'a [N]> {
        // SAFETY: the program's array.
        let array = unsafe { args::slice(array, len, name) }?;
        N::list(self).extend(array);
        Ok(array)
    }

    unsafe fn lengths(
        &mut self,
        array: *const impl Argument,
        len: usize,
        least: i64,
        name: &str,
    ) -> Result<Vec<usize>> {
        // SAFETY: the program's array.
        let array = unsafe { self.array(array, len, name) }?;
        array.iter().map(|it| at_least(least, it.wide(), name)).collect()
    }

    fn datatype(&mut self, handle: MPI_Datatype) -> Result<&'static TypeMap> {
        let datatype = datatype::get(handle)?;
        self.datatypes.push(datatype.definition.clone());
        Ok(datatype.map())
    }

    /// Puts the dimension whose index varies fastest first.
    fn order(&mut self, order: c_int, dimensions: &mut [Selection]) -> Result {
        let is_known = matches!(order, MPI_ORDER_C | MPI_ORDER_FORTRAN);
        ensure!(is_known, MPI_ERR_ARG, "order is not MPI_ORDER_C or MPI_ORDER_FORTRAN: {order}");
        self.number(order);
        if order == MPI_ORDER_C {
            dimensions.reverse();
        }
        Ok(())
    }
}

fn at_least(least: i64, value: i64, name: &str) -> Result<usize> {
    ensure!(value >= least, MPI_ERR_ARG, "{name} must be at least {least}, not {value}");
    Ok(value as usize)
}

unsafe fn construct(
    combiner: c_int,
    newtype: *mut MPI_Datatype,
    build: impl FnOnce(&mut Contents) -> Result<TypeMap>,
) -> Result {
    let mut contents = Contents::of(combiner);
    let map = build(&mut contents)?;
    // SAFETY: the program's pointer.
    let newtype = unsafe { Out::new(newtype, "newtype") }?;
    let definition = Arc::new(Definition::derived(map, contents));
    newtype.set(datatype::add(|_| Datatype::new(definition, false))?);
    Ok(())
}

/// The bytes in one unit of a displacement: an extent, or in the `h` forms a byte.
fn unit(combiner: c_int, old: &TypeMap) -> isize {
    match combiner {
        MPI_COMBINER_VECTOR | MPI_COMBINER_INDEXED | MPI_COMBINER_INDEXED_BLOCK => old.extent(),
        _ => 1,
    }
}

/// Defines constructors. Each body makes the map, and takes its arguments through `$taken`.
macro_rules! constructors {
    ($($($name:ident $combiner:ident),+ => $parameters:tt |$taken:ident| $body:block)*) => {
        $($(constructors!(@one $name $combiner $parameters $taken $body);)+)*
    };
    (@one $name:ident $combiner:ident ($($parameter:ident: $type:ty),*) $taken:ident $body:block) => {
        pub unsafe fn $name($($parameter: $type,)* newtype: *mut MPI_Datatype) -> Result {
            // SAFETY: the program's pointers, with arrays as long as it says.
            unsafe { construct($combiner, newtype, |$taken| $body) }
        }
    };
}

constructors! {
    type_contiguous MPI_COMBINER_CONTIGUOUS => (count: impl Argument, oldtype: MPI_Datatype) |taken| {
        let count = taken.count(count)?;
        Ok(taken.datatype(oldtype)?.contiguous(count)?)
    }

    type_vector MPI_COMBINER_VECTOR, type_create_hvector MPI_COMBINER_HVECTOR =>
    (count: impl Argument, blocklength: impl Argument, stride: impl Argument, oldtype: MPI_Datatype)
    |taken| {
        let (count, len) = (taken.count(count)?, taken.length(blocklength, "blocklength")?);
        let (stride, old) = (taken.number(stride), taken.datatype(oldtype)?);
        Ok(old.contiguous(len)?.repeated(count, scaled(stride, unit(taken.combiner, old))?)?)
    }

    type_indexed MPI_COMBINER_INDEXED, type_create_hindexed MPI_COMBINER_HINDEXED =>
    (count: impl Argument, lengths: *const impl Argument, places: *const impl Argument,
     oldtype: MPI_Datatype)
    |taken| {
        let (count, old) = (taken.count(count)?, taken.datatype(oldtype)?);
        let lengths = taken.lengths(lengths, count, 0, "array_of_blocklengths")?;
        let places = taken.array(places, count, "array_of_displacements")?;
        let unit = unit(taken.combiner, old);
        let blocks = lengths.into_iter().zip(places);
        Ok(TypeMap::joined(
            blocks.map(|(len, place)| old.contiguous(len)?.shifted(scaled(place.wide(), unit)?)),
        )?)
    }

    type_create_indexed_block MPI_COMBINER_INDEXED_BLOCK,
    type_create_hindexed_block MPI_COMBINER_HINDEXED_BLOCK =>
    (count: impl Argument, blocklength: impl Argument, places: *const impl Argument,
     oldtype: MPI_Datatype)
    |taken| {
        let (count, old) = (taken.count(count)?, taken.datatype(oldtype)?);
        let block = old.contiguous(taken.length(blocklength, "blocklength")?)?;
        let places = taken.array(places, count, "array_of_displacements")?.iter();
        let unit = unit(taken.combiner, old);
        Ok(TypeMap::joined(places.map(|place| block.clone().shifted(scaled(place.wide(), unit)?)))?)
    }

    type_create_struct MPI_COMBINER_STRUCT =>
    (count: impl Argument, lengths: *const impl Argument, places: *const impl Argument,
     types: *const MPI_Datatype)
    |taken| {
        let count = taken.count(count)?;
        let lengths = taken.lengths(lengths, count, 0, "array_of_blocklengths")?;
        let places = taken.array(places, count, "array_of_displacements")?;
        let types = args::slice(types, count, "array_of_types")?.iter();
        let maps = types.map(|&it| taken.datatype(it)).collect::<Result<Vec<_>>>()?;
        let fields = maps.into_iter().zip(lengths).zip(places);
        Ok(TypeMap::joined(
            fields.map(|((map, len), place)| map.contiguous(len)?.shifted(place.wide() as isize)),
        )?)
    }

    type_create_resized MPI_COMBINER_RESIZED =>
    (oldtype: MPI_Datatype, lb: impl Argument, extent: impl Argument) |taken| {
        let old = taken.datatype(oldtype)?;
        Ok(old.resized(taken.number(lb) as isize, taken.number(extent) as isize)?)
    }

    type_create_subarray MPI_COMBINER_SUBARRAY =>
    (ndims: c_int, sizes: *const impl Argument, subsizes: *const impl Argument,
     starts: *const impl Argument, order: c_int, oldtype: MPI_Datatype)
    |taken| {
        let ndims = at_least(1, taken.number(ndims), "ndims")?;
        let sizes = taken.lengths(sizes, ndims, 1, "array_of_sizes")?;
        let subsizes = taken.lengths(subsizes, ndims, 0, "array_of_subsizes")?;
        let starts = taken.lengths(starts, ndims, 0, "array_of_starts")?;
        let select = |at: usize| {
            Selection::range(sizes[at], starts[at], subsizes[at]).ok_or_else(|| {
                Error::new(MPI_ERR_ARG, format_args!("the subarray overruns dimension {at}"))
            })
        };
        let mut dimensions = (0..ndims).map(select).collect::<Result<Vec<_>>>()?;
        taken.order(order, &mut dimensions)?;
        Ok(taken.datatype(oldtype)?.selected(&dimensions)?)
    }

    type_create_darray MPI_COMBINER_DARRAY =>
    (size: c_int, rank: c_int, ndims: c_int, gsizes: *const impl Argument, distribs: *const c_int,
     dargs: *const c_int, psizes: *const c_int, order: c_int, oldtype: MPI_Datatype)
    |taken| {
        let mut grid = at_least(1, taken.number(size), "size")?;
        taken.number(rank);
        ensure!((0..size).contains(&rank), MPI_ERR_RANK, "rank {rank} is not below size {size}");
        let ndims = at_least(1, taken.number(ndims), "ndims")?;
        let sizes = taken.lengths(gsizes, ndims, 1, "array_of_gsizes")?;
        let distribs = taken.array(distribs, ndims, "array_of_distribs")?;
        let dargs = taken.array(dargs, ndims, "array_of_dargs")?;
        let psizes = taken.lengths(psizes, ndims, 1, "array_of_psizes")?;
        let product = psizes.iter().copied().fold(1, usize::saturating_mul);
        ensure!(product == grid, MPI_ERR_ARG, "array_of_psizes has {product} processes, not {size}");
        // The grid of processes is in row-major order, whatever the array's is.
        let select = |(at, processes)| {
            grid /= processes;
            let run = run(distribs[at], dargs[at], sizes[at], processes)?;
            let coordinate = rank as usize / grid % processes;
            Ok(Selection::share(sizes[at], Distribution { run, processes, coordinate }))
        };
        let mut dimensions = psizes.into_iter().enumerate().map(select).collect::<Result<Vec<_>>>()?;
        taken.order(order, &mut dimensions)?;
        Ok(taken.datatype(oldtype)?.selected(&dimensions)?)
    }
}

/// How many of a dimension's `size` indices are dealt to each process in turn.
fn run(distribution: c_int, argument: c_int, size: usize, processes: usize) -> Result<usize> {
    let given = || at_least(1, argument.into(), "array_of_dargs");
    match (distribution, argument) {
        (MPI_DISTRIBUTE_NONE, _) => Ok(size),
        (MPI_DISTRIBUTE_CYCLIC, MPI_DISTRIBUTE_DFLT_DARG) => Ok(1),
        (MPI_DISTRIBUTE_CYCLIC, _) => given(),
        (MPI_DISTRIBUTE_BLOCK, MPI_DISTRIBUTE_DFLT_DARG) => Ok(size.div_ceil(processes)),
        (MPI_DISTRIBUTE_BLOCK, _) => {
            let covers = given()? * processes >= size;
            ensure!(covers, MPI_ERR_ARG, "{processes} blocks of {argument} do not cover {size}");
            given()
        }
        _ => Err(Error::new(MPI_ERR_ARG, format_args!("{distribution} is not a distribution"))),
    }
}
