from ivstack_service.cli import app

app(prog_name="ivstack")
