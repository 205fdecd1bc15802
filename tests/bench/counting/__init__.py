"""The instructions that the gateway spends on a call, counted by callgrind."""
