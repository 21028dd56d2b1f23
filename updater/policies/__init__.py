"""The policy channel: downloads sets of policies, and single ones, from the Hugging Face Hub."""
