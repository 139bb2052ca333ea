"""What is done around a certificate: apply, audit, backtest, monitor, plan and study."""
