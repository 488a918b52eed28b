"""What is kept on top of the messages: facts, summaries, a profile, strengths and answers."""
