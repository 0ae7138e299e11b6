"""Sets of synthetic speech, by eSpeak NG, Piper or ElevenLabs."""
