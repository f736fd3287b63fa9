"""Why? and Repair: what an answer rests on, and which cut tokens bring it back."""
