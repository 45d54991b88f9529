package debuginfo

import "github.com/stackweave/stackweave/internal/cursor"

// Form is the way in which a value is stored: a DW_FORM constant.
type Form uint16

const (
	formAddr          Form = 0x01
	formBlock2        Form = 0x03
	formBlock4        Form = 0x04
	formData2         Form = 0x05
	formData4         Form = 0x06
	formData8         Form = 0x07
	formString        Form = 0x08
	formBlock         Form = 0x09
	formBlock1        Form = 0x0a
	formData1         Form = 0x0b
	formFlag          Form = 0x0c
	formSdata         Form = 0x0d
	formStrp          Form = 0x0e
	formUdata         Form = 0x0f
	formRefAddr       Form = 0x10
	formRef1          Form = 0x11
	formRef2          Form = 0x12
	formRef4          Form = 0x13
	formRef8          Form = 0x14
	formRefUdata      Form = 0x15
	formIndirect      Form = 0x16
	formSecOffset     Form = 0x17
	formExprloc       Form = 0x18
	formFlagPresent   Form = 0x19
	formStrx          Form = 0x1a
	formAddrx         Form = 0x1b
	formRefSup4       Form = 0x1c
	formStrpSup       Form = 0x1d
	formData16        Form = 0x1e
	formLineStrp      Form = 0x1f
	formRefSig8       Form = 0x20
	formImplicitConst Form = 0x21
	formLoclistx      Form = 0x22
	formRnglistx      Form = 0x23
	formRefSup8       Form = 0x24
	formStrx1         Form = 0x25
	formStrx2         Form = 0x26
	formStrx3         Form = 0x27
	formStrx4         Form = 0x28
	formAddrx1        Form = 0x29
	formAddrx2        Form = 0x2a
	formAddrx3        Form = 0x2b
	formAddrx4        Form = 0x2c
	formGNUAddrIndex  Form = 0x1f01
	formGNUStrIndex   Form = 0x1f02
	formGNURefAlt     Form = 0x1f20
	formGNUStrpAlt    Form = 0x1f21
)

const (
	addressSize  = 8
	variableSize = -1
)

// size is the number of bytes that every value of the form takes, or variableSize.
func (f Form) size(offsetSize int) int {
	switch f {
	case formFlagPresent, formImplicitConst:
		return 0
	case formData1, formFlag, formRef1, formStrx1, formAddrx1:
		return 1
	case formData2, formRef2, formStrx2, formAddrx2:
		return 2
	case formStrx3, formAddrx3:
		return 3
	case formData4, formRef4, formRefSup4, formStrx4, formAddrx4:
		return 4
	case formAddr, formData8, formRef8, formRefSig8, formRefSup8:
		return 8
	case formStrp, formRefAddr, formSecOffset, formStrpSup, formLineStrp, formGNURefAlt, formGNUStrpAlt:
		return offsetSize
	}
	return variableSize
}

// Value is the value of an attribute. The zero Value stands for an attribute that is absent.
type Value struct {
	Form Form
	// Number holds a constant (sign-extended if its form is signed), a flag, an offset or an index.
	Number uint64
	// Bytes holds a block, an expression or an inline string.
	Bytes []byte
	unit  *unit
}

// readValue reads a value of any form but formImplicitConst, which the abbreviation holds.
func readValue(c *cursor.Cursor, form Form, offsetSize int) Value {
	if form == formIndirect {
		form = Form(c.ULEB())
	}
	v := Value{Form: form}
	switch size := form.size(offsetSize); {
	case form == formFlagPresent:
		v.Number = 1
	case size != variableSize:
		v.Number = c.Unsigned(size)
	default:
		v.Number, v.Bytes = readVariable(c, form)
	}
	return v
}

func readVariable(c *cursor.Cursor, form Form) (uint64, []byte) {
	switch form {
	case formExprloc, formBlock:
		return 0, c.Bytes(c.ULEB())
	case formString:
		return 0, c.Text()
	case formUdata, formRefUdata, formStrx, formAddrx, formLoclistx, formRnglistx, formGNUAddrIndex, formGNUStrIndex:
		return c.ULEB(), nil
	case formSdata:
		return uint64(c.SLEB()), nil
	case formBlock1:
		return 0, c.Bytes(c.Unsigned(1))
	case formBlock2:
		return 0, c.Bytes(c.Unsigned(2))
	case formBlock4:
		return 0, c.Bytes(c.Unsigned(4))
	case formData16:
		return 0, c.Bytes(16)
	}
	c.Fail()
	return 0, nil
}

// Present reports whether the attribute was there.
func (v Value) Present() bool { return v.Form != 0 }

// Text returns the string that the value holds or points to, or "".
func (v Value) Text() string {
	switch v.Form {
	case formString:
		return string(v.Bytes[:min(len(v.Bytes), maxTextSize)])
	case formLineStrp:
		return v.unit.file.text("line_str", v.Number)
	}
	holder, offset, _ := v.inStringTable()
	return holder.text("str", offset)
}

// inStringTable returns the file whose .debug_str holds the value, and the offset there.
func (v Value) inStringTable() (holder *file, offset uint64, ok bool) {
	switch u := v.unit; v.Form {
	case formStrp:
		return u.file, v.Number, true
	case formStrpSup, formGNUStrpAlt:
		return u.file.reader.alternate, v.Number, true
	case formStrx, formStrx1, formStrx2, formStrx3, formStrx4, formGNUStrIndex:
		if offset, ok = u.file.word("str_offsets", u.strOffsetsBase+v.Number*uint64(u.offsetSize), u.offsetSize); ok {
			return u.file, offset, true
		}
	}
	return nil, 0, false
}

// Address returns the address that the value holds or points to.
func (v Value) Address() (uint64, bool) {
	switch v.Form {
	case formAddr:
		return v.Number, true
	case formAddrx, formAddrx1, formAddrx2, formAddrx3, formAddrx4, formGNUAddrIndex:
		return v.unit.indexedAddress(v.Number)
	}
	return 0, false
}

// Entry returns the entry that the value refers to, in whichever unit or file.
func (v Value) Entry() (Entry, bool) {
	var holder *file
	switch v.Form {
	case formRef1, formRef2, formRef4, formRef8, formRefUdata:
		return v.unit.entryAt(v.Number)
	case formRefAddr:
		holder, v.Number = v.unit.file, v.Number+v.unit.infoBase
	case formRefSig8:
		return v.unit.file.reader.typeWithSignature(v.Number)
	case formRefSup4, formRefSup8, formGNURefAlt:
		holder = v.unit.file.reader.alternate
	default:
		return Entry{}, false
	}
	u := v.unit
	if holder != u.file || v.Number-u.offset >= u.size {
		if u.skeleton != nil {
			return Entry{}, false // another split unit cannot be read without its own skeleton
		}
		if u = holder.unitHolding(v.Number); u == nil {
			return Entry{}, false
		}
	}
	return u.entryAt(v.Number - u.offset)
}
