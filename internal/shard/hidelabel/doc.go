// Package hidelabel keeps the partition labels of all rings from a program, which might copy them to a
// pod template, a selector or a child, and keeps them on the objects that the program writes.
//
//	hider := &hidelabel.Hider{}
//	config.Wrap(hider.Wrap)
//
// Responses lose the labels from the metadata.labels of each object, and nothing else. A write that would
// drop them is changed so that it does not. A PUT names a resourceVersion and succeeds on no other, so it
// gets the labels that were seen on exactly that version. Where those are not known, and for a patch of the
// whole label map, the object's metadata is read first. So nothing that is remembered can be stale, and
// forgetting costs one GET.
//
// Some writes cannot be changed to that end, and a second request puts the labels back: an apply that takes
// away the last visible label, a PUT in CBOR or YAML, and a strategic merge patch that replaces all metadata
// or has $retainKeys. A watch that selects by the label sees the object go and come.
//
// A label remains visible:
//   - as a key in metadata.managedFields, which programs write back and patch by index;
//   - in Tables, in the text of errors, and in subresources that an aggregated API server adds;
//   - in what does not come through the transport, such as the object in an admission request.
//
// A label is lost, until the sharder sets it again:
//   - if the metadata must be read and the program may not get the object, or if the second request fails;
//   - if it is set between that read and the write;
//   - to a PUT with a resourceVersion, or an apply, of an object that the Hider never saw with the label;
//   - to an apply that leaves it out, by a field manager that alone owns it, or to an apply to a
//     subresource that takes away the last visible label.
//
// A strategic directive within metadata.labels is followed even if no label is visible. On an object with
// no labels, the API server would ignore or refuse it.
package hidelabel
