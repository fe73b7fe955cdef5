"""Why a run ended, and the solution or error that follows."""
