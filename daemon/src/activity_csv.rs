//! The activity as CSV, for the command line and the dashboard.

use companion_api::operations::ActivityItem;
use serde_json::json;

const COLUMNS: &str = "time type kind node status amount asset amountDisplay recipient counterparty url delivery \
                       operationKey approvalId transactionHash error";

/// The CSV lines of `items`, after the column names if `has_header`.
pub(crate) fn encode_activity(items: &[ActivityItem], has_header: bool) -> csv::Result<Vec<u8>> {
    let mut writer = csv::Writer::from_writer(Vec::new());
    if has_header {
        writer.write_record(COLUMNS.split(' '))?;
    }
    for item in items.iter().map(|item| json!(item)) {
        let get_cell = |column| if column == "error" { &item[column]["message"] } else { &item[column] };
        writer.write_record(
            COLUMNS.split(' ').map(|column| escape_formula(get_cell(column).as_str().unwrap_or_default())),
        )?;
    }
    Ok(writer.into_inner().map_err(|error| error.into_error())?)
}

/// Prefixes `'` to a cell that a spreadsheet would evaluate as a formula, since agents choose values such as keys.
fn escape_formula(cell: &str) -> String {
    let is_formula = cell.trim_start().starts_with(['=', '+', '-', '@']) || cell.starts_with(['\t', '\r']);
    if is_formula { format!("'{cell}") } else { cell.to_owned() }
}
