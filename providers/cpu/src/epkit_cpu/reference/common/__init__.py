"""The numerical building blocks that several families of operators share."""
