"""What the screens share: sessions, jobs, uploads, and the bridge to Gradio."""
