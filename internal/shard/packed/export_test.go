package packed

var UseWithBound = use
