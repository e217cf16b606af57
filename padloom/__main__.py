from padloom.cli import app

app(prog_name="padloom")
