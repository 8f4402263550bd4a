"""From soft trees to a parser: the loss, the samplers and the Trainer."""
