"""What every array function stands on: the tracer, promotion, containers and control flow."""
