"""The four methods of Chauhan, Kwon and Mascolo, "Exploring On-Device Learning Using Few Shots"."""
