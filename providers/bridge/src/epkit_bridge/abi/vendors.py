"""Vendors' numbers. epkit's are those of PCI, and ONNX Runtime's differ for one."""

_QUALCOMM, _QUALCOMM_IN_ACPI = 0x17CB, int.from_bytes(b"QCOM", "little")


def vendor_in_abi(pci_id: int) -> int:
    return _QUALCOMM_IN_ACPI if pci_id == _QUALCOMM else pci_id


def vendor_from_abi(number: int) -> int:
    return _QUALCOMM if number == _QUALCOMM_IN_ACPI else number
