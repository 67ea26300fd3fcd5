//! The subcommands of `companion owner`.

use anyhow::Result;
use clap::Subcommand;

use super::context::Context;
use super::owner::SigningOptions;
use crate::owner::OwnerAction;

#[derive(Subcommand)]
pub(super) enum Action {
    #[command(flatten)]
    Planned(Box<OwnerAction>),
    /// Let a waiting operation go on
    Approve {
        /// As `companion approvals` lists it
        id: String,
    },
    /// Turn a waiting operation down
    Reject {
        /// As `companion approvals` lists it
        id: String,
    },
}

impl Action {
    pub(super) async fn run_command(self, context: &Context, signing: &SigningOptions) -> Result<()> {
        match self {
            Self::Planned(action) => signing.run_action(context, *action).await,
            Self::Approve { id } => signing.decide_approval(context, &id, true).await,
            Self::Reject { id } => signing.decide_approval(context, &id, false).await,
        }
    }
}
