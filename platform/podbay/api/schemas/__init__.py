"""What the API takes and gives. The server and the client share these, so they import no Django.

An answer's enumerations are plain strings here, since a client must accept values that a later server adds.
`podbay.api.serializers` gives the server their members, and says how each field is read from a model.
"""
