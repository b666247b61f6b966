"""From credit to decisions: intervals, conversions still to arrive, returns and the budget."""
