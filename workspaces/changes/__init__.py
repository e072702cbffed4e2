"""What every change is made of: row locks, an audit entry, and notifications after the commit."""
