"""Pure translation between rpi and ACP: values in, values out."""
