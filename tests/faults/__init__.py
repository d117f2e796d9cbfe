"""The fault run: payments through real proxies and ledgers while everything around them breaks."""
