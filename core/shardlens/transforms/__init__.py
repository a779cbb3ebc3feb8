"""Every command that writes: source, documents, encoder, packer, writer."""
