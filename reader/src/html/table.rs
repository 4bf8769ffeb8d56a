//! A table whose rows become labelled cards on a narrow screen.

use maud::{Markup, html};

/// A column's heading, and how its cells are set.
#[derive(Clone, Copy)]
pub enum Column {
    /// Takes the room that is left, and may wrap.
    Text(&'static str),
    /// Aligned to the right, and never broken.
    Figure(&'static str),
}

pub fn table<const N: usize>(columns: [Column; N], rows: impl IntoIterator<Item = [Markup; N]>) -> Markup {
    let columns = columns.map(|column| match column {
        Column::Text(heading) => (heading, "text"),
        Column::Figure(heading) => (heading, "figure"),
    });
    html! {
        table {
            thead { tr { @for (heading, class) in columns { th class=(class) scope="col" { (heading) } } } }
            tbody {
                @for cells in rows {
                    tr { @for ((heading, class), cell) in columns.iter().zip(cells) { td class=(class) data-label=(heading) { (cell) } } }
                }
            }
        }
    }
}
