"""Guild (guild.ai): a check that its hosted agents can call, and a place where people answer questions."""
