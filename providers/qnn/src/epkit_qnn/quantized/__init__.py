"""Quantized nodes, above all products and convolutions.

The plugin claims many forms of these that the library then miscomputes, some by reading past the
end of their scales. So only forms that were checked on the simulator reach it. Others are restated
in such a form where they can be, and withheld where they cannot.
"""
