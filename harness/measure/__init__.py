"""How many samples to take, in what order, and what they amount to. Nothing here touches a GPU."""
