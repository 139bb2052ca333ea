"""One file for each thing a user asks: certify, plan, monitor, backtest."""
